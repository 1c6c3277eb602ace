import { describe, expect, it } from 'vitest';
import { closeTo, referenceOf } from '../hand-worked.ts';
import { Softmax } from './softmax.ts';

describe('softmax', () => {
  it('scales, masks, and treats each row alone', () => {
    const x = [0, Math.log(2), -Infinity, 1000, 1000, 1000];
    const { y } = referenceOf(new Softmax(), { rows: 2, cols: 3, scale: 2 }, { x });
    expect(y).toEqual(closeTo([1 / 5, 4 / 5, 0, 1 / 3, 1 / 3, 1 / 3]));
  });

  it('does not take a very negative element for a masked one', () => {
    expect(referenceOf(new Softmax(), { rows: 1, cols: 2 }, { x: [-Infinity, -1e9] }).y).toEqual([0, 1]);
  });
});
