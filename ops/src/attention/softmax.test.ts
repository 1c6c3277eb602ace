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

  it('adds the mask after the scale, and gives zeros for a wholly hidden row', () => {
    const inputs = { x: [0, Math.log(2), 9, 1, 2, 3], mask: [Math.log(6), 0, ...new Array(4).fill(-Infinity)] };
    const { y } = referenceOf(new Softmax(), { rows: 2, cols: 3, scale: 2, has_mask: true }, inputs);
    expect(y).toEqual(closeTo([0.6, 0.4, 0, 0, 0, 0]));
  });

  it("counts each row's sink in the total, without the scale", () => {
    const inputs = { x: [0, Math.log(2), 0, 0], sinks: [Math.log(5), Math.log(2)] };
    const { y } = referenceOf(new Softmax(), { rows: 2, cols: 2, scale: 2, has_sinks: true }, inputs);
    expect(y).toEqual(closeTo([0.1, 0.4, 0.25, 0.25]));
  });
});
