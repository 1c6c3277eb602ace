import type { FormulaFamily, FormulaParams, Stream } from '@opdiff/harness/spec';
import { constant, elements, isSwept, turnOf } from '@opdiff/harness/spec';
import { KEYS_SWEPT, SINK_WITHOUT_WEIGHT } from './probes.ts';
import { keys, type Profile, profileFamilies, profileFamily, queries, sinks, UNIFORM } from './profiles.ts';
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

function draw(
  profile: Profile,
  params: Params,
  stream: Stream,
  list: Lister,
  poisoned = true,
): ReturnType<Family['draw']> {
  const { tokens, picks, capacity } = params;
  const indices = new Int32Array(tokens * picks).fill(EMPTY);
  for (let token = 0; token < tokens; token++) indices.set(list(params, stream.fork(`${token}`), token), token * picks);
  const listed = new Set(indices);
  const span = { first: Math.max(0, capacity - picks), last: capacity - 1 };
  const plan = { ...params, span, positionOf: (row: number) => (listed.has(row) || !poisoned ? row : -1) };
  return { q: queries(profile, plan), kv: keys(profile, plan), indices, sinks: sinks(profile, plan) };
}

function listing(about: string, list: Lister, poisoned = true): Family {
  return profileFamily({ ...UNIFORM, about }, (profile, params: Params, stream) =>
    draw(profile, params, stream, list, poisoned),
  );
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

// A bias or a probe follows the row's number, so its lists are in order. There is no window to be behind.
const { behind_window, ...PROFILED } = profileFamilies((profile, params: Params, stream) =>
  draw(profile, params, stream, profile.bias || profile.probe ? newest : scattered),
);

export const SPARSE_FAMILIES: Record<string, Family> = {
  ...PROFILED,
  sweep: {
    ...counting(`each list fills ${KEYS_SWEPT} slots, and the lists together fill every slot`, (slot, token, params) =>
      isSwept(slot, params.picks, turnOf(params) * params.tokens + token, KEYS_SWEPT),
    ),
    cover: ({ picks, tokens }) => ({ length: picks, turns: Math.ceil(picks / KEYS_SWEPT / tokens) }),
  },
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
  without_ends: listing('empty slots, and no list has the first or the last row', ({ capacity, picks }, stream) =>
    withGaps(someRows(1, capacity - 1, picks, stream), stream),
  ),
  late_slots: listing('only the last eighth of the slots is filled', ({ capacity, picks }, stream) => {
    const rows = someRows(0, capacity, Math.ceil(picks / 8), stream);
    return [...Array<number>(picks - rows.length).fill(EMPTY), ...rows];
  }),
  empty_lists: listing('every second query lists nothing, from the first on', (params, stream, token) =>
    token % 2 === 0 ? [] : scattered(params, stream, token),
  ),
};
