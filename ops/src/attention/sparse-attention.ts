import type {
  FormulaCase,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
  Workload,
} from '@opdiff/harness/spec';
import { arange, CONVENTIONS, size, tampered } from '@opdiff/harness/spec';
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
import { FINITE_FLOOR, TILE } from './softmax.faults.ts';
import { SPARSE_FAMILIES } from './sparse-attention.families.ts';

type Params = FormulaParams<SparseAttention>;
type Inputs = FormulaInputs<SparseAttention>;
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

  override readonly outputShapes = { y: ['tokens', 'heads', 'head_dim'] };

  compute(inputs: Inputs, params: Params): FormulaTensor {
    return attend(lookupOf(inputs, params)).y;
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
        compute: (inputs, params) => attend(lookupOf(inputs, params), method).y,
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

function withLists(change: (indices: FormulaTensor, params: Params) => FormulaTensor): SparseAttention['compute'] {
  return (inputs, params) => attend(lookupOf({ ...inputs, indices: change(inputs.indices, params) }, params)).y;
}

/** An empty slot reads row 0, and gets the score `mask`. */
function emptyAsMaskedRowZero(mask: number): SparseAttention['compute'] {
  return (inputs, params) =>
    attend(lookupOf({ ...inputs, indices: inputs.indices.maximum(0) }, params), (tile) => {
      const { visible } = lookupOf(inputs, params).seenBy(tile.first, tile.q.shape[0]);
      return weightedValues(withSinks(scoresOf(tile).where(visible, mask), tile), tile);
    }).y;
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
        attend(lookupOf(inputs, params)).y.reshape(params.tokens, -1),
        (y, list) => list.findIndex((row) => row >= 0) >= TILE && y.fill(Number.NaN),
        inputs.indices,
      ),
  },
];

export const SPARSE_ATTENTION = new SparseAttention();
