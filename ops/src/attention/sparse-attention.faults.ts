import type { InputsOf } from '@opdiff/harness/spec';
import { type Mistake, maskedWith, spoiledWhere } from './attend.faults.ts';
import { FINITE_FLOOR, TILE } from './softmax.faults.ts';
import type { Operands, Params } from './sparse-attention.ts';

type Inputs = InputsOf<Operands>;
type SparseMistake = Mistake<Params, Inputs>;

/** Each query's slots. */
export function listsOf({ indices }: Inputs, { tokens, picks }: Params): number[][] {
  return Array.from({ length: tokens }, (_, token) =>
    Array.from(indices.data.subarray(token * picks, (token + 1) * picks)),
  );
}

function withSlots(rowsOf: (slots: number[], params: Params) => number[]): SparseMistake['change'] {
  return (_, { inputs, params }) => {
    const lists = listsOf(inputs, params).map((slots) => rowsOf(slots, params));
    return { rowsOf: (token) => lists[token] };
  };
}

/** An empty slot reads row 0, and gets the score `mask`. */
function emptyAsMaskedRowZero(mask: number): SparseMistake['change'] {
  return (lookup, { inputs, params }) => {
    const extras = listsOf(inputs, params).map((slots) => slots.filter((row) => row < 0).fill(0));
    return maskedWith(mask, lookup, (token) => extras[token]);
  };
}

export const LIST_MISTAKES: readonly SparseMistake[] = [
  {
    name: 'dense',
    class: 'unused slots',
    looksLike: 'every cached row is attended to, listed or not',
    change: withSlots((_, { capacity }) => Array.from({ length: capacity }, (_, row) => row)),
  },
  {
    name: 'empty-is-row-zero',
    class: 'unused slots',
    looksLike: 'an index of −1 is clamped to row 0',
    change: withSlots((slots) => slots.map((row) => Math.max(row, 0))),
  },
  {
    name: 'empty-is-last-row',
    class: 'unused slots',
    looksLike: 'an index of −1 wraps to the last row',
    change: withSlots((slots, { capacity }) => slots.map((row) => (row < 0 ? capacity - 1 : row))),
  },
  {
    name: 'stops-at-first-empty',
    class: 'unused slots',
    looksLike: 'a list is taken to end at its first −1',
    change: withSlots((slots) => slots.slice(0, [...slots, -1].indexOf(-1))),
  },
  {
    name: 'row-zero-is-empty',
    class: 'unused slots',
    looksLike: 'an index of 0 is taken for an empty slot',
    change: withSlots((slots) => slots.filter((row) => row > 0)),
  },
  {
    name: 'first-list-for-all',
    class: 'strides',
    looksLike: "every query reads the first query's list",
    change: ({ rowsOf }) => ({ rowsOf: (_, head) => rowsOf(0, head) }),
  },
  {
    name: 'masked-by-zero',
    class: 'unused slots',
    looksLike: 'an empty slot reads row 0 and multiplies it by 0, which keeps a NaN',
    change: emptyAsMaskedRowZero(-Infinity),
  },
  {
    name: 'finite-mask',
    class: 'softmax',
    looksLike: 'an empty slot gets a finite score',
    change: emptyAsMaskedRowZero(FINITE_FLOOR),
  },
  {
    name: 'masked-first-tile',
    class: 'softmax',
    looksLike: 'a first tile of empty slots gives −∞ minus −∞',
    change: (_, { inputs, params }) => {
      const lists = listsOf(inputs, params);
      return spoiledWhere((token) => lists[token].every((row, slot) => row < 0 || slot >= TILE));
    },
  },
];
