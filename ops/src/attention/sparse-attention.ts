import { CONVENTIONS } from '@opdiff/harness/conventions';
import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import { type ParamsOf, size } from '@opdiff/harness/params';
import type { Arithmetic } from '@opdiff/harness/precision';
import { integers, uniform } from '@opdiff/harness/sources';
import { valuesOf } from '@opdiff/harness/tensor';
import { ATTENTION_BOUND, attend, type Lookup } from './attend.ts';
import { HEAD_DIM, SCORE_SCALE } from './causal.ts';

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
  const { picks } = params;
  const kv = valuesOf(inputs.kv);
  const sinks = valuesOf(inputs.sinks);
  const indices = Array.from(inputs.indices.data);
  return {
    ...params,
    q: valuesOf(inputs.q),
    keys: kv,
    values: kv,
    rowsOf: (token) => indices.slice(token * picks, (token + 1) * picks).filter((row) => row >= 0),
    sinkOf: (_, head) => sinks[head],
  };
}

export class SparseAttention extends OpSpec<typeof params, Operands> {
  readonly name = 'sparse_attention';
  readonly formula =
    'y[t, h] = Σ softmax(scale · q[t, h]·kv[j], sinks[h]) · kv[j] over the rows j that indices[t] lists; −1 is an empty slot, and an empty list gives zeros';
  readonly bound = ATTENTION_BOUND;
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: {
      about: 'unit-scale noise',
      draw: ({ capacity }) => ({
        q: uniform(-2, 2),
        kv: uniform(-2, 2),
        indices: integers(-1, capacity - 1),
        sinks: uniform(0, 3),
      }),
    },
  };

  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];

  override work({ tokens, heads, head_dim, picks }: Params): number {
    return 2 * tokens * heads * head_dim * picks;
  }

  reference(inputs: InputsOf<Operands>, params: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    return { y: attend(lookupOf(inputs, params), arithmetic) };
  }
}
