import { describe, expect, it } from 'vitest';
import { closeTo, referenceOf } from '../hand-worked.ts';
import { OPS } from '../index.ts';

const { silu_mul, clamped_swiglu, activation, elementwise } = OPS;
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
