// Kernels of 16 and 8 bits, written here with their own rounding, on the few cases that tell.
import { parseCase } from '@opdiff/harness/case-id';
import { roundTo } from '@opdiff/harness/float';
import { erased, FormulaSpec, size } from '@opdiff/harness/spec';
import { describe, expect, test } from 'vitest';
import { convKernel } from '../blocks/conv-kernel.ts';
import { caseOf, check, matvec } from './support.ts';

const f16 = (value) => roundTo('f16', value);
const bf16 = (value) => roundTo('bf16', value);

async function outcomeOf(id, precision, run) {
  const testCase = caseOf(id);
  // There is nothing to shrink to, which spares the search.
  const supports = (params) => Object.entries(params).every(([name, value]) => testCase.params[name] === value);
  const ops = () => ({ [testCase.spec.name]: { precision, supports, run } });
  const { results, notes } = await check(ops, { cases: [testCase] });
  return { ...results[0], notes };
}

async function passesUnder(id, run, declarations) {
  const outcomes = await Promise.all(declarations.map((precision) => outcomeOf(id, precision, run)));
  return declarations.filter((_, index) => outcomes[index].status === 'pass');
}

function attention({ cache = Number, weight = Number, score = (a, b) => a + b, value = (a, b) => a + b }) {
  return ({ q, cache_k, cache_v, y }, { head_dim, cache_len, scale }) => {
    const column = (rows, key) => [...rows.subarray(key * head_dim, (key + 1) * head_dim)].map(cache);
    const keys = [...Array(cache_len + 1).keys()];
    const scores = keys.map((key) => scale * column(cache_k, key).reduce((sum, k, i) => score(sum, k * q[i]), 0));
    const largest = Math.max(...scores);
    const weights = scores.map((each) => Math.exp(each - largest));
    const values = keys.map((key) => column(cache_v, key));
    const total = weights.reduce((a, b) => a + b);
    y.set(
      y.map((_, i) => keys.reduce((sum, key) => value(sum, weight(weights[key], key) * values[key][i]), 0) / total),
    );
  };
}

describe('a role excuses its own rounding, and no role elsewhere does', () => {
  const OUTSIDE_PRODUCTS = [{ cache: 'bf16' }, { attention: 'bf16' }, { score_sum: 'bf16' }, { row_sum: 'bf16' }];

  test.each([
    [{ weights: 'bf16' }, matvec({ term: (w, x) => bf16(w) * x })],
    [{ activations: 'bf16' }, matvec({ term: (w, x) => w * bf16(x) })],
    [{ dot_sum: 'bf16' }, matvec({ add: (a, b) => bf16(a + b) })],
  ])('%o in a matvec', async (own, run) => {
    expect(await passesUnder('matvec:rows=33,cols=16', run, [own, ...OUTSIDE_PRODUCTS])).toEqual([own]);
  });

  test.each([
    [{ cache: 'bf16' }, attention({ cache: bf16 })],
    [{ attention: 'bf16' }, attention({ weight: bf16 })],
    [{ score_sum: 'bf16' }, attention({ score: (a, b) => bf16(a + b) })],
    [{ value_sum: 'bf16' }, attention({ value: (a, b) => bf16(a + b) })],
  ])('%o in attention', async (own, run) => {
    const others = [{ weights: 'bf16' }, { activations: 'bf16' }, { dot_sum: 'bf16' }];
    const id = 'attention:tokens=1,heads=1,kv_heads=1,head_dim=16,cache_len=5';
    expect(await passesUnder(id, run, [own, ...others])).toEqual([own]);
  });

  test('and a role may be finer than the operands', async () => {
    const run = matvec({ term: (w, x) => bf16(w) * x });
    const declarations = [{ operands: 'bf16' }, { operands: 'bf16', weights: 'f32', activations: 'f32' }];
    expect(await passesUnder('matvec:rows=33,cols=16', run, declarations)).toEqual([{ operands: 'bf16' }]);
  });
});

describe('8-bit activations', () => {
  function quantizing(block, toCode = Math.round) {
    return ({ w, x, y }, params) => {
      const codes = x.map((value, col) => {
        const start = col - (col % block);
        const step = Math.max(...x.subarray(start, start + block).map(Math.abs)) / 127;
        return step && toCode(value / step) * step;
      });
      matvec()({ w, x: codes, y }, params);
    };
  }

  test('may have blocks of 256, unless the kernel names a smaller size', async () => {
    const [any, small, whole] = [undefined, 8, 'row'].map((q8_block) => ({ activations: 'q8', q8_block }));
    const id = 'matvec:rows=256,cols=256,input=outliers';
    expect(await passesUnder(id, quantizing(256), [any, small, whole])).toEqual([any, whole]);
  });

  test.each([Math.floor, Math.trunc])('must not be rounded by %o', async (toCode) => {
    const id = 'matvec:rows=17,cols=512,input=near_codes';
    expect((await outcomeOf(id, { operands: 'q8' }, quantizing(32))).status).toBe('pass');
    expect(
      await passesUnder(id, quantizing(32, toCode), [{ operands: 'q8' }, { operands: 'q8', rounding: 'any' }]),
    ).toEqual([]);
  });
});

test('the product of two stored bf16 numbers may be rounded, in a sum that would otherwise be exact', async () => {
  const decoded = (bits) => new Float32Array(Uint32Array.from(bits, (each) => each << 16).buffer);
  const run = ({ w, x, y }, params) => {
    const sums = new Float32Array(y.length);
    matvec({ term: (a, b) => bf16(a * b) })({ w: decoded(w), x: decoded(x), y: sums }, params);
    y.set(new Uint32Array(sums.map(bf16).buffer).map((word) => word >>> 16));
  };
  const testCase = caseOf('matvec:rows=64,cols=2,w_type=bf16,act_type=bf16');
  const kernel = { precision: { operands: 'bf16' }, accepts: { w_type: ['bf16'], act_type: ['bf16'] }, run };
  expect((await check(() => ({ matvec: kernel }), { cases: [testCase] })).results[0].status).toBe('pass');
});

test('a sum that overflows its declared accumulator fails, where the result fits', async () => {
  const run = matvec({ add: (a, b) => f16(a + b) });
  const outcome = await outcomeOf('matvec:rows=2,cols=2048,input=large', { accumulate: 'f16' }, run);
  expect(outcome).toMatchObject({
    status: 'fail',
    reason: expect.stringMatching(/got Infinity, expected \d+, which is finite/),
  });
});

test('a row fails where each of its elements is within its radius, but all are too far off', async () => {
  const id = 'matvec:rows=512,cols=256';
  // The results are about 5 in size. Rounding both operands to bf16 moves them by 0.012, and by 0.17 at the very most.
  const offBy = (error) => (operands, params) => {
    matvec()(operands, params);
    operands.y.set(operands.y.map((value, row) => value + (row % 2 ? error : -error)));
  };
  expect((await outcomeOf(id, { operands: 'bf16' }, offBy(0.03))).status).toBe('pass');
  expect((await outcomeOf(id, { operands: 'bf16' }, offBy(0.12))).reason).toMatch(/^a row's errors are together/);
});

test('a long chain that is 2% off fails by its gain, though each element is within its radius', async () => {
  const id = 'lfm2_conv_block:tokens=259,hidden=16,width=3,input=many_rows';
  const times = (factor) => (operands, params) => {
    convKernel()(operands, params);
    operands.out.set(operands.out.map((value) => value * factor));
  };
  expect((await outcomeOf(id, { operands: 'bf16' }, times(1))).status).toBe('pass');
  for (const factor of [1.02, 0.98]) {
    expect((await outcomeOf(id, { operands: 'bf16' }, times(factor))).reason).toMatch(
      /as a whole it is (1\.0|0\.9).*, expected [-\d.e]+$/,
    );
    expect((await outcomeOf(id, { operands: 'bf16', rounding: 'any' }, times(factor))).status).toBe('pass');
  }
});

test('the gain allows for a rounding that goes one way in every element', async () => {
  class Survival extends FormulaSpec {
    name = 'survival';
    params = { rows: size('rows', { default: 3, drawUpTo: 9 }), cols: size('cols', { default: 5, drawUpTo: 9 }) };
    inputs = { p: { shape: ['rows', 'cols'], range: [0, 0.001] } };
    compute = ({ p }) => p.neg().add(1).log().sum(-1).exp();
  }
  // Every 1 − p is 1 in bf16, so an honest kernel is 6% too high.
  const ops = () => ({ survival: { precision: { operands: 'bf16' }, run: ({ y }) => y.fill(1) } });
  const cases = [parseCase('survival:rows=259,cols=128,input=many_rows', [erased(new Survival())])];
  expect((await check(ops, { cases })).results).toMatchObject([{ status: 'pass' }]);
});

test.each(['in_proj', 'out_proj'])('a fused block that loses one column of %s fails', async (matrix) => {
  const losing = (lost) => (operands, params) => {
    const weights = operands[matrix].map((weight, index) => (index % params.hidden === lost ? 0 : weight));
    convKernel()({ ...operands, [matrix]: weights }, params);
  };
  const id = 'lfm2_conv_block:tokens=4,hidden=131,width=3,input=sweep';
  expect((await outcomeOf(id, { operands: 'bf16' }, losing(-1))).status).toBe('pass');
  expect((await outcomeOf(id, { operands: 'bf16' }, losing(100))).status).toBe('fail');
});

test('a key that one head alone loses fails', async () => {
  const id = 'attention:tokens=1,heads=3,kv_heads=1,head_dim=64,cache_len=500,input=stretch';
  const losing = (lost) => (operands, params) => {
    for (let head = 0; head < params.heads; head++) {
      const [q, y] = [operands.q, operands.y].map((rows) => rows.subarray(head * 64, (head + 1) * 64));
      const weight = (value, key) => (head === 2 && key === lost ? 0 : bf16(value));
      attention({ weight })({ ...operands, q, y }, params);
    }
  };
  expect((await outcomeOf(id, { operands: 'bf16' }, losing(-1))).status).toBe('pass');
  expect((await outcomeOf(id, { operands: 'bf16' }, losing(383))).status).toBe('fail');
});

test('a softmax whose scores are too large for bf16 must still add up to 1, and the report says how loose that is', async () => {
  const id = 'softmax:rows=2,cols=5,input=high';
  const even =
    (total) =>
    ({ y }) =>
      y.fill(total / 5);
  expect((await outcomeOf(id, { operands: 'bf16' }, even(0.8))).reason).toMatch(/a row adds up to 0.8, not 1/);
  expect(await outcomeOf(id, { operands: 'bf16' }, even(1))).toMatchObject({
    status: 'pass',
    notes: [{ kind: 'wide radius', text: expect.stringContaining('more than 10% off in 1 of 1 cases') }],
  });
});

test('a rope that steps its angle passes once it says so', async () => {
  const run = ({ x, positions, inv_freq, y }, { tokens, head_dim }) => {
    for (let at = 0; at < (tokens * head_dim) / 2; at++) {
      const [token, pair] = [Math.floor((2 * at) / head_dim), at % (head_dim / 2)];
      let angle = 0;
      for (let step = 0; step < positions[token]; step++) angle = Math.fround(angle + inv_freq[pair]);
      const [a, b] = [token * head_dim + pair, token * head_dim + pair + head_dim / 2];
      [y[a], y[b]] = [x[a] * Math.cos(angle) - x[b] * Math.sin(angle), x[a] * Math.sin(angle) + x[b] * Math.cos(angle)];
    }
  };
  const id = 'rope:tokens=5,heads=1,head_dim=16,input=mid_context';
  expect(await passesUnder(id, run, [{}, { angle: 'stepped' }])).toEqual([{ angle: 'stepped' }]);
});
