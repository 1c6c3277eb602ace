import { makeCase, type SomeParams } from '@opdiff/harness/case';
import { erased } from '@opdiff/harness/op-spec';
import { drawCase } from '@opdiff/harness/trial/draw';
import { describe, expect, it } from 'vitest';
import { closeTo, referenceOf } from '../hand-worked.ts';
import { Rope } from './rope.ts';

const rope = new Rope();

describe('rope', () => {
  // Pair 0 makes a quarter turn, (a, b) → (−b, a), and pair 1 half a turn.
  const sizes = { tokens: 1, heads: 1, head_dim: 6, rotary_dim: 4 };
  const inputs = { x: [1, 2, 3, 4, 5, 6], positions: [2], inv_freq: [Math.PI / 4, Math.PI / 2] };

  it.each([
    [{}, [-3, -2, 1, -4, 5, 6]],
    [{ pairing: 'interleaved' }, [-2, 1, -3, -4, 5, 6]],
    [{ placement: 'tail' }, [1, 2, -5, -4, 3, -6]],
    [{ placement: 'tail', pairing: 'interleaved' }, [1, 2, -4, 3, -5, -6]],
    [{ inverse: true }, [3, -2, -1, -4, 5, 6]],
    [{ gain: 2 }, [-6, -4, 2, -8, 5, 6]],
  ])('turns pairs under %o', (params, expected) => {
    expect(referenceOf(rope, { ...sizes, ...params }, inputs).y).toEqual(closeTo(expected));
  });

  const drawn = (params: SomeParams) => drawCase(makeCase(erased(rope), params), 0).inputs;

  const SCALED = { factor: 4, original_context: 512 };
  const AXES = { height_pairs: 2, width_pairs: 1 };

  // The sines, with their gain, from the rotary embeddings of transformers 5.17: Llama's, Qwen2-VL's and Qwen3.5's.
  it.each([
    [{ frequencies: 'linear', factor: 4 }, [-0.06632, -0.84788, 0.79484, 0.806, 0.38507, 0.16592, 0.07023, 0.02964]],
    [{ frequencies: 'yarn', ...SCALED }, [-0.29875, 0.89638, 1.08901, 0.56276, 0.87001, 0.30009, 0.07997, 0.03375]],
    [
      { frequencies: 'yarn_untruncated', ...SCALED },
      [-0.29875, 0.89638, 1.00629, 0.76402, 0.75008, 0.20237, 0.07997, 0.03375],
    ],
    [
      { frequencies: 'llama3', ...SCALED, high_freq_factor: 8 },
      [-0.26237, 0.78724, 0.50845, 0.15054, 0.61502, 0.17202, 0.07023, 0.02964],
    ],
    [
      { position_axes: 'sections', ...AXES },
      [-0.26237, 0.78724, 0.50845, -0.57113, 0.99995, 0.09321, 0.03935, 0.05451],
    ],
    [
      { position_axes: 'interleaved', ...AXES },
      [-0.26237, 0.18858, -0.81251, -0.57113, 0.21956, 0.61844, 0.27748, 0.11829],
    ],
  ])('agrees with transformers under %o, and so does its table', (given, sines) => {
    const params = { tokens: 1, heads: 1, head_dim: 16, theta: 1000, ...given };
    const inv_freq = [...drawn(params).inv_freq.data];
    const x = Array.from({ length: 16 }, (_, i) => Number(i < 8));
    const positions = 'position_axes' in given ? [50, 7, 23] : [50];
    const sinesUnder = (changes: SomeParams) =>
      referenceOf(rope, { ...params, ...changes }, { x, positions, inv_freq }).y.slice(8);
    const expected = sines.map((sine) => expect.closeTo(sine, 4));
    expect(sinesUnder({})).toEqual(expected);
    const gain = String(Reflect.get(given, 'frequencies')).startsWith('yarn') ? 1.1386294 : 1;
    expect(sinesUnder({ frequencies: 'table', gain })).toEqual(expected);
  });

  it.each(Object.keys(rope.families).filter((name) => !['odd_table', 'many_rows'].includes(name)))(
    'keeps its conventions in the family %s',
    (input) => {
      const { positions, inv_freq } = drawn({
        input,
        rotary_dim: 12,
        theta: 1e6,
        frequencies: 'theta',
        position_order: 'consecutive',
      });
      expect([...inv_freq.data]).toEqual([1, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5].map(Math.fround));
      expect([...positions.data].map((position) => position - positions.data[0])).toEqual([0, 1, 2, 3, 4]);
    },
  );

  it.each(['any', 'consecutive'])('reaches position 131,072 when the order is %s', (position_order) => {
    expect(Math.max(...drawn({ input: 'long_context', position_order }).positions.data)).toBe(131_072);
  });
});
