import { describe, expect, it } from 'vitest';
import { closeTo, referenceOf } from '../hand-worked.ts';
import { MERGE_ATTENTION } from './merge.ts';

describe('merge_attention', () => {
  it.each([
    ['e', Math.log],
    ['two', Math.log2],
  ])('weighs each part by its total, in base %s', (lse_base, log) => {
    const params = { parts: 3, tokens: 1, heads: 2, head_dim: 2, lse_base };
    // The first head's totals are 1, 3 and 4, and the second's 2, 2 and 1.
    const inputs = { part_lse: [1, 2, 3, 2, 4, 1].map(log), part_y: [8, 0, 5, 5, 0, 8, 10, 0, 2, -2, 0, 5] };
    expect(referenceOf(MERGE_ATTENTION, params, inputs)).toEqual({
      y: closeTo([2, 2, 6, 3]),
      lse: closeTo([8, 5].map(log)),
    });
  });

  it('never reads an empty part, and gives zeros and −∞ where all are empty', () => {
    const inputs = { part_lse: [-Infinity, -Infinity, -3, -Infinity], part_y: [Number.NaN, Infinity, 7, Number.NaN] };
    const outputs = referenceOf(MERGE_ATTENTION, { parts: 2, tokens: 2, heads: 1, head_dim: 1 }, inputs);
    expect(outputs).toEqual({ y: [7, 0], lse: [-3, -Infinity] });
  });
});
