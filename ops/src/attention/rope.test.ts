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

  it.each(Object.keys(rope.families).filter((name) => name !== 'odd_table'))(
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
