import { describe, expect, test } from 'vitest';
import { makeCase, operandsOf, repairedCase } from '../case.ts';
import { erased } from '../op-spec.ts';
import { real, size } from '../params.ts';
import { F32_ARITHMETIC } from '../precision.ts';
import { tensorOfValues } from '../tensor.ts';
import { drawCase } from '../trial/draw.ts';
import { FormulaSpec } from './formula-spec.ts';
import { arange, cat } from './tensor.ts';

const SIZES = { rows: size('rows', { default: 2, drawUpTo: 9 }), cols: size('cols', { default: 3, drawUpTo: 99 }) };

function specOf(compute, members = {}) {
  class Op extends FormulaSpec {
    name = 'op';
    params = SIZES;
    inputs = { x: ['rows', 'cols'] };
    compute = compute;
  }
  return erased(Object.assign(new Op(), members));
}

function outputs(compute, values = [1, -2, 3, 4, 0, -6], precision = {}, params = {}) {
  const spec = specOf(compute);
  const x = tensorOfValues('f32', [params.rows ?? 2, params.cols ?? 3], values);
  return spec.reference({ x }, makeCase(spec, params).params, { ...F32_ARITHMETIC, ...precision });
}

describe('on x = [[1, -2, 3], [4, 0, -6]], worked by hand', () => {
  test.each([
    [(x) => x.sub(x.amax(0)).neg(), [3, 2, 0, 0, 0, 9]],
    [(x) => x.clamp(-1, 2).add(x.clamp(null, 0).abs()), [1, 1, 2, 2, 0, 5]],
    [(x) => x.where(x.gt(0), 7), [1, 7, 3, 4, 7, 7]],
    [(x) => x.ge(1).add(x.eq(0).mul(2)), [1, 0, 1, 1, 2, 0]],
    [(x) => x.div(x.sum(-1, true)), [0.5, -1, 1.5, -2, 0, 3]],
    [(x) => x.square().mean(), [11]],
    [(x) => x.mean([0]), [2.5, -1, -1.5]],
    [(x) => x.cumsum(0), [1, -2, 3, 5, -2, -3]],
    [(x) => x.transpose(0, 1).reshape(2, -1), [1, 4, -2, 0, 3, -6]],
    [(x) => x.unsqueeze(0).permute(2, 0, 1).narrow(0, -2, 2), [-2, 0, 3, -6]],
    [(x) => cat(x.chunk(3, -1).toReversed(), 1), [3, -2, 1, -6, 0, 4]],
    [(x) => x.unfold(1, 2, 1).sum(-1), [-1, 1, 4, -6]],
    [(x) => x.indexSelect(1, arange(3).mul(3).remainder(4).sub(1)), [0, 3, -2, 0, -6, 0]],
    [(x) => x.matmul(x.transpose(0, 1)), [14, -14, -14, 52]],
    [(x) => x.transpose(0, 1).matmul(x.narrow(1, 0, 2).add(1)), [22, 3, -4, 2, -24, -9]],
    [(x) => x.matmul(arange(3)), [4, -12]],
    [(x) => arange(2).add(1).matmul(x), [9, -2, -9]],
    [(x) => x.vecdot(x), [14, 52]],
    [(x) => x.unsqueeze(-1).matmul(x.narrow(1, 0, 2).unsqueeze(1)), [1, -2, -2, 4, 3, -6, 16, 0, 0, 0, -24, 0]],
    [(x) => x.sum(-1, true).expand(-1, 2).sum(-1), [4, -4]],
    [(x) => x.abs().log().softmax(-1), [1 / 6, 2 / 6, 3 / 6, 0.4, 0, 0.6]],
    [(x) => x.abs().log().logsumexp(-1).exp(), [6, 10]],
    [(x) => x.abs().log().softmax(-1).matmul(arange(3)), [8 / 6, 1.2]],
    [(x) => x.abs().log().softmax(-1).narrow(-1, 0, 2).matmul(arange(2).add(1)), [5 / 6, 0.4]],
  ])('%s', (formula, expected) => {
    for (const valuesOnly of [false, true]) {
      const { y } = outputs(({ x }) => formula(x), undefined, { valuesOnly });
      expect([...y.value]).toEqual(expected.map((value) => expect.closeTo(value, 12)));
    }
  });
});

test.each([
  ['sqrt', [], Math.SQRT2],
  ['rsqrt', [], 1 / Math.SQRT2],
  ['reciprocal', [], 0.5],
  ['sin', [], 0.909297427],
  ['cos', [], -0.416146837],
  ['tanh', [], 0.96402758],
  ['erf', [], 0.995322265],
  ['sigmoid', [], 0.880797078],
  ['softplus', [], 2.126928011],
  ['silu', [], 1.761594156],
  ['gelu', [], 1.954499736],
  ['gelu', ['tanh'], 1.954597694],
])('%s(%s) of 2', (method, args, expected) => {
  const { value, radius } = outputs(({ x }) => x[method](...args), [2, 2, 2, 2, 2, 2]).y;
  expect(value[0]).toBeCloseTo(expected, 8);
  expect(radius[0]).toBeGreaterThan(0);
  expect(radius[0]).toBeLessThan(1e-5);
});

describe('the bound', () => {
  test('is zero for whole numbers that are only added and multiplied, in bf16 too', () => {
    const formula = ({ x }) => x.matmul(x.transpose(0, 1)).add(x.sum(-1));
    expect([...outputs(formula, undefined, { operands: 'bf16' }).y.radius]).toEqual([0, 0, 0, 0]);
  });

  test('is not zero once a fraction may be moved inside the sum', () => {
    const [radius] = outputs(({ x }) => x.sum(-1).mul(0.1), [1, 2, -3, 0, 0, 0]).y.radius;
    const folded = Math.fround(Math.fround(Math.fround(0.1) + Math.fround(0.2)) - Math.fround(0.3));
    expect(radius).toBeGreaterThan(Math.abs(folded));
  });

  test('lets a large bias start the accumulator', () => {
    const terms = new Array(4096).fill(5e-5);
    const { value, radius } = outputs(({ x }) => x.sum(-1).add(1024), terms, {}, { rows: 1, cols: 4096 }).y;
    expect(terms.reduce((total, term) => Math.fround(total + term), 1024)).toBe(1024);
    expect(radius[0]).toBeGreaterThan(value[0] - 1024);
  });

  test('lets a kernel go on from an output as it was stored', () => {
    const formula = ({ x }) => {
      const sum = x.add(0.001);
      return { sum, y: sum.sub(x) };
    };
    expect(outputs(formula).y.radius[0]).toBeLessThan(1e-5);
    expect(outputs(formula, undefined, {}, { act_type: 'bf16' }).y.radius[0]).toBeGreaterThan(0.001);
  });

  test('leaves a copy bit for bit, and promises nothing of 0/0', () => {
    expect(outputs(({ x }) => x.transpose(0, 1)).y.radius).toBeUndefined();
    expect([...outputs(({ x }) => x.div(x)).y.radius].map(Number.isFinite)).toEqual([
      true,
      true,
      true,
      true,
      false,
      true,
    ]);
  });

  test('takes in both sides of a comparison that rounding may decide', () => {
    const { radius } = outputs(({ x }) => x.where(x.div(3).lt(1), 100)).y;
    expect([radius[0], radius[2]]).toEqual([0, 97]);
  });

  test('stays a small part of the result through three long products', () => {
    const inputs = { x: ['rows', 'cols'], w: ['cols', 'cols'] };
    const spec = specOf(({ x, w }) => x.matmul(w).tanh().matmul(w).matmul(w), { inputs });
    const drawn = drawCase(makeCase(spec, { cols: 256, input: 'tiny' }), 0);
    const { value, radius } = drawn.expected(drawn.arithmetic({ ...F32_ARITHMETIC, operands: 'tf32' }, false)).y;
    expect(Math.hypot(...radius) / Math.hypot(...value)).toBeLessThan(0.5);
  });
});

describe('a spec', () => {
  test('has the operands that its formula gives', () => {
    const spec = specOf(({ x }) => ({ x: x.mul(2), total: x.sum(0) }), { outputTypes: { total: 'f32' } });
    expect(operandsOf(spec, makeCase(spec, { act_type: 'f16', strided: true }).params)).toEqual([
      { name: 'x', access: 'update', dtype: 'f16', shape: [2, 3], axes: ['rows', 'cols'], padded: true },
      { name: 'total', access: 'write', dtype: 'f32', shape: [3], axes: ['cols'], padded: false },
    ]);
  });

  test('has cases around every tile on every axis, and exact probes on the summed one', () => {
    const { cases } = specOf(({ x }) => x.sum(-1));
    for (const axis of ['rows', 'cols']) {
      expect(cases.map((row) => row[axis])).toEqual(
        expect.arrayContaining([1, 3, 8, 17, 33, 64, 129, 257, 1040, 8200]),
      );
    }
    expect(cases.filter(({ input }) => input === 'sparse').map(({ cols }) => cols)).toContain(1031);
  });

  test('makes cases only of sizes that split', () => {
    const spec = specOf(({ x }) => x.chunk(2, -1)[0].mul(2));
    expect(spec.cases.filter(({ cols }) => cols % 2 !== 0)).toEqual([]);
    expect(repairedCase(spec, { cols: 7 }).id).toBe('op:rows=2,cols=8');
    expect(() => makeCase(spec, { cols: 7 })).toThrow('chunk cannot split axis -1 of [rows=2, cols=7] in 2');
  });

  test.each([[[0, Infinity]], [[0.5, 0.75]], [[-Infinity, -3]]])('keeps every family to the range %j', (range) => {
    const spec = specOf(({ x }) => x.abs(), { inputs: { x: { shape: ['rows', 'cols'], range } } });
    for (const input of Object.keys(spec.families)) {
      const { data } = drawCase(makeCase(spec, { cols: 99, input }), 0).inputs.x;
      expect([...data].filter((value) => !(value >= range[0] && value <= range[1]))).toEqual([]);
    }
  });

  test('is never traced with a size that is invalid', () => {
    const spec = specOf(({ x }, { rows }) => x.narrow(0, rows - 1, 1));
    expect([1.5, 0].map((rows) => repairedCase(spec, { rows }))).toEqual([undefined, undefined]);
  });

  test('takes a number as an axis', () => {
    const spec = specOf(({ x }) => x.neg(), { inputs: { x: ['rows', 3] } });
    expect(operandsOf(spec, makeCase(spec, {}).params)[1].shape).toEqual([2, 3]);
  });

  test('writes its formula out', () => {
    const params = { ...SIZES, eps: real('eps', { default: 1e-6, draws: [] }) };
    const compute = ({ x }, { eps }) => {
      const centered = x.sub(x.mean(-1, true));
      return centered.div(centered.square().mean(-1, true).add(eps).sqrt());
    };
    expect(specOf(compute, { params }).formula).toBe('t1 = x − mean(x, cols); y = t1 / sqrt(mean(t1², cols) + eps)');
  });

  test.each([
    [({ x }) => x.add(x.sum(-1)), 'add cannot broadcast [rows=2, cols=3] with [rows=2]'],
    [({ x }) => x.matmul(x), 'matmul cannot multiply [rows=2, cols=3] by [rows=2, cols=3]'],
    [({ x }) => x.sum(2), '[rows=2, cols=3] has no axis 2'],
    [({ x }) => x * 2, 'a tensor takes no operator'],
    [({ xs }) => xs.exp(), 'unknown input "xs". Did you mean "x"?'],
    [({ x }, { col }) => x.mul(col), 'unknown param "col". Did you mean "cols"?'],
    [({ x }) => x.add(x, 2), 'add takes 1 argument, and got 2'],
    [({ x }) => x.softplus(2), 'softplus takes 0 arguments, and got 1'],
    [({ x }) => x.sum(-1, { keepdim: false }), 'sum takes true or false for keepdim'],
    [({ x }) => ({ y: x, total: 3 }), 'the output total is no tensor'],
    [({ x }) => x.pow(2), 'x.pow is not a function. The methods of a tensor are add, sub'],
    [({ x }) => [x], 'compute must return a tensor'],
    [({ x }) => ({ x: x.sum(0) }), 'the output x updates the input of that name'],
  ])('names the mistake in %s', (compute, message) => {
    expect(() => specOf(compute).operands).toThrow(message);
  });
});
