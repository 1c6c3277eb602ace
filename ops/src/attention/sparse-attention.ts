import type {
  Arithmetic,
  EdgeCase,
  Family,
  FaultOf,
  InputsOf,
  OperandTable,
  OutputsOf,
  ParamsOf,
  Workload,
} from '@opdiff/harness/spec';
import { CONVENTIONS, OpSpec, size, valuesOf } from '@opdiff/harness/spec';
import { ATTENTION_MISTAKES, attentionFaults, SINK_MISTAKES } from './attend.faults.ts';
import { ATTENTION_BOUND, attend, type Lookup } from './attend.ts';
import { HEAD_DIM, SCORE_SCALE } from './causal.ts';
import { LIST_MISTAKES, listsOf } from './sparse-attention.faults.ts';
import { SPARSE_FAMILIES } from './sparse-attention.inputs.ts';

const params = {
  tokens: size('queries', { default: 3, drawUpTo: 9, typical: [1] }),
  heads: size('query heads, which all read the same rows', { default: 4, drawUpTo: 9, typical: [8, 64] }),
  head_dim: HEAD_DIM,
  capacity: size('cached rows', { default: ({ picks }) => picks + 6, drawUpTo: 160 }),
  picks: size("slots in a query's list", { default: 18, drawUpTo: 140, typical: [128] }),
  scale: SCORE_SCALE,
  act_type: CONVENTIONS.act_type,
  cache_type: CONVENTIONS.cache_type,
  strided: CONVENTIONS.strided,
};
export type Params = ParamsOf<typeof params>;

const operands = {
  q: {
    access: 'read',
    type: 'act_type',
    shape: ({ tokens, heads, head_dim }) => ({ tokens, heads, head_dim }),
    padded: true,
  },
  kv: { access: 'read', type: 'cache_type', shape: ({ capacity, head_dim }) => ({ capacity, head_dim }) },
  indices: { access: 'read', type: 'i32', shape: ({ tokens, picks }) => ({ tokens, picks }) },
  sinks: { access: 'read', type: 'f32', shape: ({ heads }) => ({ heads }) },
  y: {
    access: 'write',
    type: 'act_type',
    shape: ({ tokens, heads, head_dim }) => ({ tokens, heads, head_dim }),
    padded: true,
  },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

function lookupOf(inputs: InputsOf<Operands>, params: Params): Lookup {
  const kv = valuesOf(inputs.kv);
  const sinks = valuesOf(inputs.sinks);
  const lists = listsOf(inputs, params).map((slots) => slots.filter((row) => row >= 0));
  return {
    ...params,
    q: valuesOf(inputs.q),
    keys: kv,
    values: kv,
    rowsOf: (token) => lists[token],
    sinkOf: (_, head) => sinks[head],
  };
}

/** Few and narrow heads, for the cases that are about the lists. */
const THIN = { tokens: 2, heads: 2, head_dim: 8 };

export class SparseAttention extends OpSpec<typeof params, Operands> {
  readonly name = 'sparse_attention';
  readonly formula =
    'y[t, h] = Σ softmax(scale · q[t, h]·kv[j], sinks[h]) · kv[j] over the rows j that indices[t] lists; −1 is an empty slot, and an empty list gives zeros';
  readonly bound = ATTENTION_BOUND;
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = SPARSE_FAMILIES;

  readonly cases: EdgeCase<Params>[] = [
    {
      why: '24 rows with every fourth left out, and a sink for each head',
      capacity: 24,
      picks: 18,
      input: 'every_fourth_out',
    },
    { why: 'one row', tokens: 1, heads: 1, head_dim: 8, capacity: 1, picks: 1 },
    { why: 'more slots than rows', ...THIN, capacity: 5, picks: 9 },
    ...[2, 31, 32, 33, 64, 65, 257].map((picks) => ({ why: 'slots around a tile', ...THIN, picks, input: 'no_gaps' })),
    ...[64, 80, 128, 256, 512].map((head_dim) => ({
      why: 'a real head size',
      tokens: 1,
      heads: 3,
      head_dim,
      picks: 9,
    })),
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
    { why: 'a token of DeepSeek-V4', level: 'full', tokens: 1, heads: 64, head_dim: 512, capacity: 4200, picks: 640 },
    { why: 'elements past 2²⁴', level: 'full', tokens: 2, heads: 2, head_dim: 512, capacity: 33_000, picks: 128 },
  ];

  override readonly faults: FaultOf<Params, Operands>[] = attentionFaults(lookupOf, [
    ...LIST_MISTAKES,
    ...SINK_MISTAKES,
    ...ATTENTION_MISTAKES,
  ]);

  override readonly workload: Workload<Params> = {
    shapes: [{ tokens: 1, heads: 64, head_dim: 512, capacity: 256, picks: 128 }],
    flops: ({ tokens, heads, head_dim, picks }) => 4 * tokens * heads * head_dim * picks,
    shares: ({ tokens, picks, capacity }) => ({ kv: Math.min(1, (tokens * picks) / capacity) }),
  };

  override honestVariants = async () => (await import('./attend.honest.ts')).sparseVariants;

  override work({ tokens, heads, head_dim, picks }: Params): number {
    return 2 * tokens * heads * head_dim * picks;
  }

  reference(inputs: InputsOf<Operands>, params: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    return { y: attend(lookupOf(inputs, params), arithmetic) };
  }
}

export const SPARSE_ATTENTION = new SparseAttention();
