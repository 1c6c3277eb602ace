import { describe, expect, it } from 'vitest';
import { closeTo, referenceOf } from '../hand-worked.ts';
import { OPS } from '../index.ts';

const { rms_norm, l2_norm, gated_norm, add_rms_norm, layer_norm } = OPS;

describe('rms_norm', () => {
  // The mean squares are 5 and 0, so the divisors are 3 and 2.
  const params = { rows: 2, cols: 2, eps: 4 };
  const x = [1, -3, 0, 0];

  it.each([
    [0, [1, -2, 0, 0]],
    [1, [4 / 3, -3, 0, 0]],
  ])('scales by the weight plus an offset of %d', (weight_offset, expected) => {
    expect(referenceOf(rms_norm, { ...params, weight_offset }, { x, weight: [3, 2] }).y).toEqual(closeTo(expected));
  });

  it('ignores the offset when there is no weight', () => {
    const { y } = referenceOf(rms_norm, { ...params, has_weight: false, weight_offset: 5 }, { x });
    expect(y).toEqual(closeTo([1 / 3, -1, 0, 0]));
  });
});

describe('l2_norm', () => {
  it('adds eps to the sum of squares', () => {
    expect(referenceOf(l2_norm, { rows: 1, cols: 2, eps: 11 }, { x: [3, 4] }).y).toEqual(closeTo([3 / 6, 4 / 6]));
  });

  it('takes eps as a floor only for rows that are shorter', () => {
    const { y } = referenceOf(l2_norm, { rows: 2, cols: 2, eps: 8, eps_mode: 'floor' }, { x: [3, 4, 6, 8] });
    expect(y).toEqual(closeTo([3 / 8, 4 / 8, 0.6, 0.8]));
  });
});

describe('gated_norm', () => {
  it('gates after the norm and the weight', () => {
    // σ(ln 3) is 3/4.
    const ln3 = Math.log(3);
    const { y } = referenceOf(
      gated_norm,
      { rows: 1, cols: 2, eps: 4 },
      { x: [1, -3], weight: [3, 2], gate: [ln3, -ln3] },
    );
    expect(y).toEqual(closeTo([0.75 * ln3, 0.5 * ln3]));
  });
});

describe('add_rms_norm', () => {
  it('gives the sum, and normalizes that', () => {
    const inputs = { x: [4, -1], residual: [-3, -2], weight: [3, 2] };
    expect(referenceOf(add_rms_norm, { rows: 1, cols: 2, eps: 4 }, inputs)).toEqual({
      sum: [1, -3],
      y: closeTo([1, -2]),
    });
  });
});

describe('layer_norm', () => {
  // The means are 1,000 and 7, and the variances 5 and 0, so the divisors are 3 and 2.
  const params = { rows: 2, cols: 4, eps: 4 };
  const x = [997, 999, 1001, 1003, 7, 7, 7, 7];

  it('divides by the deviation about the mean, scales, and adds the bias last', () => {
    const { y } = referenceOf(layer_norm, params, { x, weight: [1, 3, 6, -2], bias: [10, 20, 30, 40] });
    expect(y).toEqual(closeTo([9, 19, 32, 38, 10, 20, 30, 40]));
  });

  it('does without a weight and a bias', () => {
    const { y } = referenceOf(layer_norm, { ...params, has_weight: false, has_bias: false }, { x });
    expect(y).toEqual(closeTo([-1, -1 / 3, 1 / 3, 1, 0, 0, 0, 0]));
  });
});
