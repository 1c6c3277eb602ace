import { CONVENTIONS } from '@opdiff/harness/conventions';
import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import { flag, type ParamsOf, size } from '@opdiff/harness/params';
import type { Arithmetic } from '@opdiff/harness/precision';
import { uniform } from '@opdiff/harness/sources';
import { valuesOf } from '@opdiff/harness/tensor';
import { ATTENTION_BOUND, attend, type Lookup } from './attend.ts';
import {
  CAUSAL_SETTINGS,
  CAUSAL_SIZES,
  type CausalRules,
  causalRows,
  causalRules,
  causalWork,
  groupingProblem,
  repairGrouping,
} from './causal.ts';

const params = {
  ...CAUSAL_SIZES,
  capacity: size('positions that the cache has room for', {
    default: ({ cache_len, tokens }) => cache_len + tokens + 3,
    drawUpTo: 160,
  }),
  ...CAUSAL_SETTINGS,
  has_sinks: flag('each head has one more score, with no value', false),
  cache_layout: CONVENTIONS.cache_layout,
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
  cache_k: { access: 'read', type: 'cache_type', shape: cacheShape },
  cache_v: { access: 'read', type: 'cache_type', shape: cacheShape },
  sinks: { access: 'read', type: 'f32', shape: ({ heads }) => ({ heads }), present: ({ has_sinks }) => has_sinks },
  y: {
    access: 'write',
    type: 'act_type',
    shape: ({ tokens, heads, head_dim }) => ({ tokens, heads, head_dim }),
    padded: true,
  },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

function cacheShape({ kv_heads, capacity, head_dim, cache_layout }: Params): Record<string, number> {
  return cache_layout === 'head_major' ? { kv_heads, capacity, head_dim } : { capacity, kv_heads, head_dim };
}

function rulesOf(params: Params): CausalRules {
  const { kv_heads, capacity, cache_layout } = params;
  return causalRules(params, (kvHead, position) =>
    cache_layout === 'head_major' ? kvHead * capacity + position : position * kv_heads + kvHead,
  );
}

function lookupOf(inputs: InputsOf<Operands>, params: Params): Lookup {
  const sinks = inputs.sinks && valuesOf(inputs.sinks);
  return {
    ...params,
    q: valuesOf(inputs.q),
    keys: valuesOf(inputs.cache_k),
    values: valuesOf(inputs.cache_v),
    rowsOf: causalRows(rulesOf(params)),
    sinkOf: (_, head) => sinks?.[head] ?? -Infinity,
  };
}

export class Attention extends OpSpec<typeof params, Operands> {
  readonly name = 'attention';
  readonly formula =
    'y[t, h] = Σ softmax(scale · q[t, h]·k[s], sinks[h]) · v[s] over the positions s ≤ cache_len + t, or the last `window` of them, in kv head ⌊h / (heads / kv_heads)⌋';
  readonly bound = ATTENTION_BOUND;
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: {
      about: 'unit-scale noise',
      draw: () => ({ q: uniform(-2, 2), cache_k: uniform(-2, 2), cache_v: uniform(-1, 1), sinks: uniform(0, 3) }),
    },
  };

  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];

  override problem(params: Params): string | undefined {
    const needed = params.cache_len + params.tokens;
    if (needed <= params.capacity) return groupingProblem(params);
    return `cache_len + tokens (${needed}) must not exceed capacity (${params.capacity}): raise capacity`;
  }

  override repair(params: Params): Partial<Params> {
    const needed = params.cache_len + params.tokens;
    // What was drawn becomes spare room, so that repaired caches are not all exactly full.
    const room = needed > params.capacity ? { capacity: needed + (params.capacity % 4) } : {};
    return { ...repairGrouping(params), ...room };
  }

  override work(params: Params): number {
    return causalWork(params);
  }

  reference(inputs: InputsOf<Operands>, params: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    return { y: attend(lookupOf(inputs, params), arithmetic) };
  }
}
