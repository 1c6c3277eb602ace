import { describe, expect, it } from 'vitest';
import { closeTo, referenceOf } from '../hand-worked.ts';
import { OPS } from '../index.ts';

const { silu_mul, clamped_swiglu, glu, activation, elementwise } = OPS;
/** σ(ln 3) is 3/4. */
const LN3 = Math.log(3);

describe('silu_mul', () => {
  it('stays finite where an exponential does not', () => {
    const { y } = referenceOf(silu_mul, { count: 5 }, { gate: [LN3, -LN3, 0, 1000, -1000], up: [4, 4, 4, 2, 2] });
    expect(y).toEqual(closeTo([3 * LN3, -LN3, 0, 2000, 0]));
  });
});

describe('clamped_swiglu', () => {
  it('clamps up on both sides and the gate only from above', () => {
    const { y } = referenceOf(clamped_swiglu, { count: 3, limit: LN3 }, { gate: [5, 5, -2 * LN3], up: [9, -9, 1] });
    expect(y).toEqual(closeTo([0.75 * LN3 * LN3, -0.75 * LN3 * LN3, -0.2 * LN3]));
  });
});

describe('activation', () => {
  // From Python's math.erfc, math.tanh and math.exp.
  it.each([
    ['gelu_erf', [-0.004049694094890287, -0.15865525393145707, 0.34573123063700656, 1.9544997361036416]],
    ['gelu_tanh', [-0.0036373920817729943, -0.15880800939172324, 0.34571400982514394, 1.954597694087775]],
    ['silu', [-0.14227761953270035, -0.2689414213699951, 0.3112296656009273, 1.7615941559557646]],
  ])('follows %s', (curve, expected) => {
    const { y } = referenceOf(activation, { count: 7, curve }, { x: [-3, -1, 0.5, 2, 0, -1000, 1000] });
    expect(y).toEqual(closeTo([...expected, 0, 0, 1000]));
  });

  // From PyTorch and transformers, in float64.
  it.each([
    ['gelu_quick', [-0.00441472413958106, -0.154204234067179, 0, 0.35038843660638, 3.49096655386522]],
    ['relu', [0, 0, 0, 0.5, 3.5]],
    ['relu_squared', [0, 0, 0, 0.25, 12.25]],
    ['leaky_relu', [-0.04, -0.01, 0, 0.5, 3.5]],
    ['elu', [-0.981684361111266, -0.632120558828558, 0, 0.5, 3.5]],
    ['sigmoid', [0.0179862099620916, 0.268941421369995, 0.5, 0.622459331201855, 0.970687769248644]],
    ['tanh', [-0.999329299739067, -0.761594155955765, 0, 0.46211715726001, 0.998177897611199]],
    ['softplus', [0.0181499279178097, 0.313261687518223, Math.LN2, 0.974076984180107, 3.52975041827262]],
    ['exp', [0.0183156388887342, 0.367879441171442, 1, 1.64872127070013, 33.1154519586923]],
    ['hardsigmoid', [0, 0.333333333333333, 0.5, 0.583333333333333, 1]],
    ['hardswish', [0, -0.333333333333333, 0, 0.291666666666667, 3.5]],
    ['neg', [4, 1, 0, -0.5, -3.5]],
    ['abs', [4, 1, 0, 0.5, 3.5]],
    ['sign', [-1, -1, 0, 1, 1]],
    ['step', [0, 0, 0, 1, 1]],
  ])('follows %s', (curve, expected) => {
    expect(referenceOf(activation, { count: 5, curve }, { x: [-4, -1, 0, 0.5, 3.5] }).y).toEqual(closeTo(expected));
  });
});

describe('glu', () => {
  it.each([
    ['split', 'first', [2 * 5, 0, 0, 1 * 4]],
    ['split', 'second', [5 * 2, 7 * -3, 0, 4 * 1]],
    ['interleaved', 'first', [2 * -3, 5 * 7, 0, 0]],
    ['interleaved', 'second', [0, 7 * 5, 1 * -1, 4 * -2]],
  ])('takes %s halves, with the gate %s', (halves, gate_half, expected) => {
    const params = { rows: 2, cols: 2, curve: 'relu', halves, gate_half };
    expect(referenceOf(glu, params, { x: [2, -3, 5, 7, -1, 1, -2, 4] }).y).toEqual(closeTo(expected));
  });

  it("clamps the gate from above and up on both sides, and then adds 1, in gpt-oss's form", () => {
    const params = { rows: 1, cols: 3, curve: 'gpt_oss', alpha: LN3 / 2, limit: 2 };
    const { y } = referenceOf(glu, params, { x: [5, 2, -4, 9, -9, 1] });
    expect(y).toEqual(closeTo([2 * 0.75 * 3, 2 * 0.75 * -1, -4 * 0.1 * 2]));
  });
});

describe('elementwise', () => {
  it.each([
    ['add', 'none', [10, 20, 30, 40, 50, 60], [11, 22, 33, 44, 55, 66]],
    ['add', 'row', [10, 20, 30], [11, 22, 33, 14, 25, 36]],
    ['multiply', 'column', [2, -1], [2, 4, 6, -4, -5, -6]],
    ['gate', 'row', [0, LN3, -LN3], [0.5, 1.5, 0.75, 2, 3.75, 1.5]],
  ])('does %s with broadcast %s', (operation, broadcast, b, expected) => {
    const { y } = referenceOf(elementwise, { rows: 2, cols: 3, operation, broadcast }, { a: [1, 2, 3, 4, 5, 6], b });
    expect(y).toEqual(closeTo(expected));
  });
});
