import type {
  FormulaCase,
  FormulaFamily,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
  Stream,
  Workload,
} from '@opdiff/harness/spec';
import {
  arange,
  CONVENTIONS,
  constant,
  elements,
  isSwept,
  size,
  takesNegativeIndices,
  tampered,
  turnOf,
} from '@opdiff/harness/spec';
import { each } from '../each.ts';
import { firstForAll } from '../fault-tools.ts';
import { ATTENTION_MISTAKES, SINK_MISTAKES, WEIGHTLESS } from './attend.faults.ts';
import {
  AttentionSpec,
  attend,
  HEAD_DIM,
  type Lookup,
  SCORE_SCALE,
  scoresOf,
  weightedValues,
  withSinks,
} from './attend.ts';
import { KEYS_SWEPT, PROBES, SINK_WITHOUT_WEIGHT } from './probes.ts';
import { keys, type Profile, profileFamilies, profileFamily, queries, sinks, UNIFORM } from './profiles.ts';
import { FINITE_FLOOR, TILE } from './softmax.faults.ts';

type Params = FormulaParams<SparseAttention>;
type Inputs = FormulaInputs<SparseAttention>;
type Family = FormulaFamily<SparseAttention>;
type KnownFault = FormulaFault<SparseAttention>;

function lookupOf({ q, kv, indices, sinks }: Inputs, { scale }: Params): Lookup {
  const seenBy: Lookup['seenBy'] = (first, count) => {
    const lists = indices.narrow(0, first, count).unsqueeze(1);
    const rows = kv.indexSelect(0, lists);
    return { keys: rows, values: rows, visible: lists.ge(0).unsqueeze(1) };
  };
  return { q, sinks, scale, keysOfQuery: indices.shape[1], seenBy };
}

export function listProblem(params: Pick<Params, 'picks' | 'capacity' | 'negative_indices'>): string | undefined {
  const { picks, capacity, negative_indices } = params;
  if (negative_indices || capacity >= picks) return undefined;
  return `capacity (${capacity}) must be at least picks (${picks}), because no index is −1 and none repeats`;
}

/** Few and narrow heads, for the cases that are about the lists. */
const THIN = { tokens: 2, heads: 2, head_dim: 8 };

export class SparseAttention extends AttentionSpec {
  readonly name = 'sparse_attention';
  override readonly formula =
    'y[t, h] = Σ softmax(scale · q[t, h]·kv[j], sinks[h]) · kv[j] over the rows j that indices[t] lists; −1 is an empty slot, and an empty list gives zeros';
  readonly params = {
    tokens: size('queries', { default: 3, drawUpTo: 9, typical: [1] }),
    heads: size('query heads, which all read the same rows', { default: 4, drawUpTo: 9, typical: [8, 64] }),
    head_dim: HEAD_DIM,
    capacity: size('cached rows', { default: ({ picks }) => picks + 6, drawUpTo: 160 }),
    picks: size("slots in a query's list", { default: 18, drawUpTo: 140, typical: [128] }),
    scale: SCORE_SCALE,
    act_type: CONVENTIONS.act_type,
    cache_type: CONVENTIONS.cache_type,
    strided: CONVENTIONS.strided,
    negative_indices: CONVENTIONS.negative_indices,
  };
  readonly inputs = {
    q: ['tokens', 'heads', 'head_dim'],
    kv: { shape: ['capacity', 'head_dim'], type: 'cache_type', padded: false },
    indices: { shape: ['tokens', 'picks'], type: 'i32', padded: false },
    sinks: { shape: ['heads'], type: 'f32' },
  } as const;

  compute(inputs: Inputs, params: Params): FormulaTensor {
    return attend(lookupOf(inputs, params));
  }

  override readonly families = SPARSE_FAMILIES;

  override readonly cases: FormulaCase<SparseAttention>[] = [
    {
      why: '24 rows with every fourth left out, and a sink for each head',
      capacity: 24,
      picks: 18,
      input: 'every_fourth_out',
    },
    { why: 'one row', tokens: 1, heads: 1, head_dim: 8, capacity: 1, picks: 1 },
    { why: 'more slots than rows', ...THIN, capacity: 5, picks: 9 },
    ...each({ why: 'slots around a tile', ...THIN, picks: [2, 31, 32, 33, 64, 65, 257], input: 'no_gaps' }),
    ...each({ why: 'a real head size', tokens: 1, heads: 3, head_dim: [64, 80, 128, 256, 512], picks: 9 }),
    { why: 'many queries, and heads of an odd size', tokens: 9, heads: 5, head_dim: 7 },
    { why: 'a head just past a tile', ...THIN, head_dim: 40, picks: 4 },
    { why: 'as many heads as DeepSeek-V4', tokens: 1, heads: 64, head_dim: 8 },
    { why: 'a scale of its own', ...THIN, scale: 0.7 },
    { why: '−1 must not become the first or the last row', ...THIN, input: 'without_ends' },
    { why: 'NaN in the rows that −1 might become', ...THIN, input: 'without_ends', poison: 'nan' },
    { why: 'whole tiles of empty slots come first', ...THIN, picks: 300, input: 'late_slots' },
    { why: 'an empty list gives zeros', ...THIN, tokens: 3, input: 'empty_lists' },
    { why: 'the maximum rises from tile to tile', ...THIN, picks: 150, input: 'rising' },
    { why: 'the dominant row comes last', ...THIN, tokens: 1, picks: 1040, input: 'dominant_last' },
    { why: 'the dominant row comes first', ...THIN, picks: 70, input: 'dominant_first' },
    { why: 'exponentials overflow unless the maximum is taken off', ...THIN, input: 'high' },
    { why: 'the maximum must not start at zero', ...THIN, input: 'low' },
    { why: 'masks and the first maximum must be below every score', ...THIN, input: 'very_negative' },
    { why: 'a sum past the largest f16', ...THIN, tokens: 1, picks: 4096, head_dim: 4, input: 'flat' },
    { why: 'more than 1,000 slots, with the sink counted once', ...THIN, tokens: 1, picks: 1040, input: 'marked' },
    { why: 'rows past 65,535', ...THIN, head_dim: 2, capacity: 70_000 },
    { why: 'more than 65,535 heads in all', tokens: 2, heads: 32_770, head_dim: 2, capacity: 3, picks: 2 },
    { why: 'the sink must be part of the maximum', ...THIN, input: 'high_sinks' },
    { why: 'every slot decides an output', tokens: 1, heads: 1, head_dim: 32, picks: 261, input: 'one_hot' },
    { why: 'every slot counts in the total', ...THIN, tokens: 9, picks: 70, input: 'sweep' },
    ...[
      { tokens: 1, head_dim: 512, picks: 4133, input: 'one_hot' },
      { tokens: 129, head_dim: 4, picks: 1031, input: 'sweep' },
      { tokens: 517, head_dim: 4, picks: 4133, input: 'sweep' },
      // Where picks cannot grow alone, the case above may keep its queries and lose its length.
      { tokens: 33, head_dim: 16, picks: 4133, input: 'sweep', negative_indices: false },
      { tokens: 2, head_dim: 2, picks: 65_571, input: 'sweep' },
    ].map((sizes) => ({ why: 'every slot of a long list counts', level: 'narrow' as const, heads: 1, ...sizes })),
    { why: 'exact scores pin the scale', ...THIN, heads: 8, picks: 2, scale: 0.25, input: 'exact_scores' },
    {
      why: 'every element of a head decides a score',
      level: 'narrow',
      tokens: 8,
      heads: 64,
      head_dim: 512,
      picks: 2,
      input: 'exact_scores',
    },
    { why: 'a cap must not be there', ...THIN, picks: 3, input: 'far_above' },
    { why: 'a cap must not be there', ...THIN, picks: 3, input: 'huge', level: 'narrow' },
    {
      why: 'masks and the first maximum must be below −10⁹',
      ...THIN,
      head_dim: 64,
      capacity: 3,
      picks: 5,
      scale: 1,
      input: 'far_below',
    },
    {
      why: 'a finite mask must not pass for the row that leads',
      level: 'narrow',
      ...THIN,
      head_dim: 64,
      picks: 5,
      scale: 1,
      input: 'far_below_with_gaps',
    },
    { why: 'a token of DeepSeek-V4', level: 'full', tokens: 1, heads: 64, head_dim: 512, capacity: 4200, picks: 640 },
    { why: 'elements past 2²⁴', level: 'full', tokens: 2, heads: 2, head_dim: 512, capacity: 33_000, picks: 128 },
  ];

  override readonly faults: KnownFault[] = [
    ...LIST_MISTAKES,
    ...[...SINK_MISTAKES, ...ATTENTION_MISTAKES].map(
      ({ method, ...about }): KnownFault => ({
        ...about,
        compute: (inputs, params) => attend(lookupOf(inputs, params), method),
      }),
    ),
  ];

  override readonly workload: Workload<Params> = {
    shapes: [{ tokens: 1, heads: 64, head_dim: 512, capacity: 256, picks: 128 }],
    flops: ({ tokens, heads, head_dim, picks }) => 4 * tokens * heads * head_dim * picks,
    shares: ({ tokens, picks, capacity }) => ({ kv: Math.min(1, (tokens * picks) / capacity) }),
  };

  override honestVariants = async () => (await import('./attend.honest.ts')).sparseVariants;

  override problem(params: Params): string | undefined {
    return listProblem(params);
  }

  override repair(params: Params): Partial<Params> {
    return listProblem(params) ? { capacity: params.picks } : {};
  }

  override work({ tokens, heads, head_dim, picks }: Params): number {
    return 2 * tokens * heads * head_dim * picks;
  }
}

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
  const plan = { ...params, span, positionOf: (row: number) => (listed.has(row) || !poisoned ? row : -1) };
  return { q: queries(profile, plan), kv: keys(profile, plan), indices, sinks: sinks(profile, plan) };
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
const { behind_window, ...PROFILED } = profileFamilies((profile, params: Params, stream) =>
  draw(profile, params, stream, profile.bias || profile.probe ? newest : scattered),
);

const SPARSE_FAMILIES: Record<string, Family> = {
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

function withLists(change: (indices: FormulaTensor, params: Params) => FormulaTensor): SparseAttention['compute'] {
  return (inputs, params) => attend(lookupOf({ ...inputs, indices: change(inputs.indices, params) }, params));
}

/** An empty slot reads row 0, and gets the score `mask`. */
function emptyAsMaskedRowZero(mask: number): SparseAttention['compute'] {
  return (inputs, params) =>
    attend(lookupOf({ ...inputs, indices: inputs.indices.maximum(0) }, params), (tile) => {
      const { visible } = lookupOf(inputs, params).seenBy(tile.first, tile.q.shape[0]);
      return weightedValues(withSinks(scoresOf(tile).where(visible, mask), tile), tile);
    });
}

const LIST_MISTAKES: readonly KnownFault[] = [
  {
    name: 'dense',
    class: 'unused slots',
    looksLike: 'every cached row is attended to, listed or not',
    compute: withLists((_, { tokens, capacity }) => arange(capacity).expand(tokens, capacity)),
  },
  {
    name: 'empty-is-row-zero',
    class: 'unused slots',
    looksLike: 'an index of −1 is clamped to row 0',
    compute: withLists((indices) => indices.maximum(0)),
  },
  {
    name: 'empty-is-last-row',
    class: 'unused slots',
    looksLike: 'an index of −1 wraps to the last row',
    compute: withLists((indices, { capacity }) => indices.remainder(capacity)),
  },
  {
    name: 'stops-at-first-empty',
    class: 'unused slots',
    looksLike: 'a list is taken to end at its first −1',
    compute: withLists((indices) => {
      const isRead = tampered(indices.ge(0), (slots) => slots.fill(0, [...slots, 0].indexOf(0)));
      return indices.where(isRead, -1);
    }),
  },
  {
    name: 'row-zero-is-empty',
    class: 'unused slots',
    looksLike: 'an index of 0 is taken for an empty slot',
    compute: withLists((indices) => indices.where(indices.gt(0), -1)),
  },
  {
    name: 'first-list-for-all',
    class: 'strides',
    looksLike: "every query reads the first query's list",
    compute: withLists(firstForAll),
  },
  {
    name: 'masked-by-zero',
    class: 'unused slots',
    looksLike: 'an empty slot reads row 0 and multiplies it by 0, which keeps a NaN',
    compute: emptyAsMaskedRowZero(WEIGHTLESS),
  },
  {
    name: 'finite-mask',
    class: 'softmax',
    looksLike: 'an empty slot gets a finite score',
    compute: emptyAsMaskedRowZero(FINITE_FLOOR),
  },
  {
    name: 'masked-first-tile',
    class: 'softmax',
    looksLike: 'a first tile of empty slots gives −∞ minus −∞',
    compute: (inputs, params) =>
      tampered(
        attend(lookupOf(inputs, params)).reshape(params.tokens, -1),
        (y, list) => list.findIndex((row) => row >= 0) >= TILE && y.fill(Number.NaN),
        inputs.indices,
      ),
  },
];

export const SPARSE_ATTENTION = new SparseAttention();
