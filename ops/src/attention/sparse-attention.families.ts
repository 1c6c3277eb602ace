/** The inputs of `sparse_attention`: which rows each query lists, and what they hold. */
import { mapRecord } from '@opdiff/harness/helpers';
import type { FormulaFamily, FormulaParams, Stream } from '@opdiff/harness/spec';
import { constant, elements, isSwept, takesNegativeIndices, turnOf } from '@opdiff/harness/spec';
import { KEYS_SWEPT, PROBES, SINK_WITHOUT_WEIGHT } from './probes.ts';
import { keyAt, PROFILES, type Profile, profileFamily, queries, sinks, UNIFORM } from './profiles.ts';
import type { SparseAttention } from './sparse-attention.ts';

type Params = FormulaParams<SparseAttention>;
type Family = FormulaFamily<SparseAttention>;

/** One query's slots. Those past its end are empty. */
type Lister = (params: Params, stream: Stream, token: number) => readonly number[];

const EMPTY = -1;

function rowsFrom(first: number, end: number): number[] {
  return Array.from({ length: Math.max(0, end - first) }, (_, index) => first + index);
}

/** Up to `count` of the rows from `first` to `end`, in no order. */
function someRows(first: number, end: number, count: number, stream: Stream): number[] {
  const chosen = new Set<number>();
  const wanted = Math.min(count, end - first);
  for (let draw = 0; chosen.size < wanted; draw++) chosen.add(stream.integer(draw, first, end - 1));
  return [...chosen];
}

/** Empties the second slot and about a fifth of the others, but never the first or the last. */
function withGaps(rows: readonly number[], stream: Stream): number[] {
  const gaps = stream.fork('gaps');
  const isGap = (slot: number): boolean => slot === 1 || gaps.integer(slot, 1, 5) === 1;
  return rows.map((row, slot) => (slot > 0 && slot < rows.length - 1 && isGap(slot) ? EMPTY : row));
}

/** It starts with the cache's last row and ends with row 0. */
const scattered: Lister = ({ capacity, picks }, stream) => {
  const rows = new Set([capacity - 1, ...someRows(1, capacity - 1, picks - 2, stream), 0]);
  return withGaps([...rows].slice(0, picks), stream);
};

const newest: Lister = ({ capacity, picks }) => rowsFrom(Math.max(0, capacity - picks), capacity);

/** For a kernel that takes no −1: each empty slot gets a row that the list lacks, from the last row down. */
function fillEmptySlots(list: Int32Array, capacity: number): void {
  const listed = new Set(list);
  let row = capacity - 1;
  for (let slot = 0; slot < list.length; slot++) {
    while (listed.has(row)) row--;
    if (list[slot] === EMPTY) list[slot] = row--;
  }
}

/** One list for each query. */
function listsOf(params: Params, slotsOf: (token: number) => readonly number[]): Int32Array {
  const { tokens, picks, capacity, negative_indices } = params;
  const indices = new Int32Array(tokens * picks).fill(EMPTY);
  for (let token = 0; token < tokens; token++) {
    const list = indices.subarray(token * picks, (token + 1) * picks);
    list.set(slotsOf(token));
    if (!negative_indices) fillEmptySlots(list, capacity);
  }
  return indices;
}

function draw(
  profile: Profile,
  params: Params,
  stream: Stream,
  list: Lister,
  poisoned = true,
): ReturnType<Family['draw']> {
  const { picks, capacity } = params;
  const indices = listsOf(params, (token) => list(params, stream.fork(`${token}`), token));
  const listed = new Set(indices);
  const span = { first: Math.max(0, capacity - picks), last: capacity - 1 };
  const positionOf = (row: number): number => (listed.has(row) || !poisoned ? row : -1);
  const plan = { ...params, value_dim: params.head_dim, span, positionOf };
  return { q: queries(profile, plan), kv: elements(keyAt(profile, plan)), indices, sinks: sinks(profile, plan) };
}

function listing(about: string, list: Lister, poisoned = true): Family {
  return profileFamily({ ...UNIFORM, about }, (profile, params: Params, stream) =>
    draw(profile, params, stream, list, poisoned),
  );
}

function aboutEmptySlots(family: Family): Family {
  return { ...family, suits: (params) => takesNegativeIndices(params) && (family.suits?.(params) ?? true) };
}

/** Each row is one-hot, and q is zero: every output counts the few rows that share its element. */
function counting(about: string, isListed: (slot: number, token: number, params: Params) => boolean): Family {
  return {
    about,
    draw(params) {
      const { picks, capacity, head_dim } = params;
      const elementOf = (row: number): number => (row + Math.floor(row / head_dim)) % head_dim;
      return {
        q: constant(0),
        kv: elements((index) => Number(index % head_dim === elementOf(Math.floor(index / head_dim)))),
        indices: elements((index) => {
          const slot = index % picks;
          return slot < capacity && isListed(slot, Math.floor(index / picks), params) ? slot : EMPTY;
        }),
        sinks: constant(SINK_WITHOUT_WEIGHT),
      };
    },
  };
}

const isSweptSlot = (slot: number, token: number, params: Params): boolean =>
  isSwept(slot, params.picks, turnOf(params) * params.tokens + token, KEYS_SWEPT);

const SWEEP = counting(
  `each list has ${KEYS_SWEPT} slots that count, and the lists together cover every slot`,
  isSweptSlot,
);

/** The swept slots list the first rows, which are one-hot. In place of −1, the others list rows that score −64 or less. */
function sweepOfFullLists(params: Params): ReturnType<Family['draw']> {
  const { picks, head_dim, scale } = params;
  const penalty = 2 ** Math.min(Math.ceil(Math.log2(64 / Math.abs(scale * head_dim))), 12);
  const indices = listsOf(params, (token) => {
    let row = 0;
    return rowsFrom(0, picks).map((slot) => (isSweptSlot(slot, token, params) ? row++ : EMPTY));
  });
  const kv = elements((index) => {
    const row = Math.floor(index / head_dim);
    return row < KEYS_SWEPT ? Number(index % head_dim === row % head_dim) : -penalty;
  });
  return { q: constant(Math.sign(scale)), kv, indices, sinks: constant(SINK_WITHOUT_WEIGHT) };
}

// A bias or a probe follows the row's number, so its lists are in order. There is no window to be behind.
const { behind_window, ...PROFILED } = mapRecord(PROFILES, (profile) =>
  profileFamily(profile, (_, params: Params, stream) =>
    draw(profile, params, stream, profile.bias || profile.probe ? newest : scattered),
  ),
);

export const SPARSE_FAMILIES: Record<string, Family> = {
  ...PROFILED,
  sweep: {
    about: SWEEP.about,
    draw: (params, stream) => (params.negative_indices ? SWEEP.draw(params, stream) : sweepOfFullLists(params)),
    cover: ({ picks, tokens }) => ({ length: picks, turns: Math.ceil(picks / KEYS_SWEPT / tokens) }),
  },
  far_below_with_gaps: aboutEmptySlots(
    profileFamily(
      { ...PROBES.far_below, about: 'as `far_below`, with empty slots between the newest rows' },
      (profile, params: Params, stream) =>
        draw(profile, params, stream, (sizes, own, token) => withGaps(newest(sizes, own, token), own)),
    ),
  ),
  one_hot: counting('every slot lists a one-hot row, and all score alike', () => true),
  every_fourth_out: listing(
    'rows with i % 4 = 2 are not listed, yet hold ordinary values',
    ({ capacity, picks }) =>
      rowsFrom(0, capacity)
        .filter((row) => row % 4 !== 2)
        .slice(0, picks),
    false,
  ),
  no_gaps: listing('every slot lists a row, in no order', ({ capacity, picks }, stream) =>
    someRows(0, capacity, picks, stream),
  ),
  without_ends: aboutEmptySlots(
    listing('empty slots, and no list has the first or the last row', ({ capacity, picks }, stream) =>
      withGaps(someRows(1, capacity - 1, picks, stream), stream),
    ),
  ),
  late_slots: aboutEmptySlots(
    listing('only the last eighth of the slots is filled', ({ capacity, picks }, stream) => {
      const rows = someRows(0, capacity, Math.ceil(picks / 8), stream);
      return [...Array<number>(picks - rows.length).fill(EMPTY), ...rows];
    }),
  ),
  empty_lists: aboutEmptySlots(
    listing('every second query lists nothing, from the first on', (params, stream, token) =>
      token % 2 === 0 ? [] : scattered(params, stream, token),
    ),
  ),
};
