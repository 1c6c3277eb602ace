import type {
  FormulaCase,
  FormulaFamily,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
  Workload,
} from '@opdiff/harness/spec';
import { CONVENTIONS, flag, size } from '@opdiff/harness/spec';
import { CONTEXT, cacheShares, decodeAt, PROMPT, QWEN_HEADS } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { SINK_MISTAKES } from './attend.faults.ts';
import { AttentionSpec } from './attend.ts';
import { CAUSAL_CASES, causalAlongside, THIN, withCover } from './causal.cases.ts';
import { causalFaults, type RuleMistake } from './causal.faults.ts';
import {
  attendCausally,
  CAUSAL_HEADS,
  CAUSAL_SETTINGS,
  type Causal,
  causalFlops,
  causalLengths,
  causalWork,
  groupingProblem,
  lengthOf,
  positionsSeen,
  repairGrouping,
  spansOf,
} from './causal.ts';
import { drawCausal, profileFamilies } from './profiles.ts';

const lengths = causalLengths(({ capacity }) => capacity);

type Params = FormulaParams<Attention>;

function cacheShape({ kv_heads, capacity, head_dim, cache_layout }: Params): Record<string, number> {
  return cache_layout === 'head_major' ? { kv_heads, capacity, head_dim } : { capacity, kv_heads, head_dim };
}

function rulesOf(inputs: FormulaInputs<Attention>, params: Params): Causal {
  const read: Causal['read'] = (cache) => (params.cache_layout === 'head_major' ? cache : cache.transpose(0, 1));
  return { ...inputs, scale: params.scale, span: spansOf(params), read };
}

const LONG_CONTEXT = 8192;

export class Attention extends AttentionSpec {
  readonly name = 'attention';
  override readonly formula =
    'y[t, h] = Σ softmax(scale · q[t, h]·k[s], sinks[h]) · v[s] over the positions s ≤ cache_len + t, or the last `window` of them, in kv head ⌊h / (heads / kv_heads)⌋';
  readonly params = {
    tokens: lengths.tokens,
    ...CAUSAL_HEADS,
    capacity: size('positions that the cache has room for', {
      default: (sizes) => lengthOf(sizes) + 3,
      drawUpTo: 160,
    }),
    cache_len: lengths.cache_len,
    ...CAUSAL_SETTINGS,
    has_sinks: flag('each head has one more score, with no value', false),
    cache_layout: CONVENTIONS.cache_layout,
    strided: CONVENTIONS.strided,
  };
  readonly inputs = {
    q: ['tokens', 'heads', 'head_dim'],
    cache_k: { shape: cacheShape, type: 'cache_type', padded: false },
    cache_v: { shape: cacheShape, type: 'cache_type', padded: false },
    sinks: { shape: ['heads'], type: 'f32', when: 'has_sinks' },
  } as const;

  compute(inputs: FormulaInputs<Attention>, params: Params): FormulaTensor {
    return attendCausally(rulesOf(inputs, params));
  }

  override readonly families: Record<string, FormulaFamily<Attention>> = withCover(
    profileFamilies((profile, params: Params) =>
      drawCausal(profile, params, (row) =>
        params.cache_layout === 'head_major' ? row % params.capacity : Math.floor(row / params.kv_heads),
      ),
    ),
  );

  override readonly cases: FormulaCase<Attention>[] = [
    ...CAUSAL_CASES,
    { why: 'a cache that is exactly full', head_dim: 8, tokens: 2, cache_len: 14, capacity: 16 },
    { why: 'a cache that is mostly free', head_dim: 8, capacity: 300 },
    { why: 'a sink for each head, over several queries', head_dim: 16, has_sinks: true },
    { why: 'a sink for each head of each group, for one query', head_dim: 8, tokens: 1, has_sinks: true },
    { why: 'a sink beside one key', ...THIN, tokens: 1, cache_len: 0, has_sinks: true },
    { why: 'a sink counts once, however the keys are split', ...THIN, tokens: 1, cache_len: 300, has_sinks: true },
    { why: 'a sink counts once in a long context', ...THIN, tokens: 1, cache_len: 1100, has_sinks: true },
    { why: 'sinks and a window', ...THIN, window: 4, has_sinks: true },
    { why: 'the sink is the largest score by far', ...THIN, window: 2, has_sinks: true, input: 'dominant_last' },
    { why: 'sinks whose exponentials overflow', ...THIN, has_sinks: true, input: 'high' },
    ...each({
      why: 'the sink must be part of the maximum',
      ...THIN,
      tokens: [1, 3],
      has_sinks: true,
      input: 'high_sinks',
    }),
    {
      why: 'a sink beside tiles and splits that hide every key',
      ...THIN,
      tokens: 70,
      cache_len: 0,
      window: 3,
      has_sinks: true,
    },
    {
      why: 'sinks at a long context',
      level: 'full',
      tokens: 2,
      heads: 8,
      kv_heads: 1,
      cache_len: 4172,
      has_sinks: true,
    },
  ];

  override readonly faults: FormulaFault<Attention>[] = causalFaults(rulesOf, LAYOUT_MISTAKES, SINK_MISTAKES);

  override readonly workload: Workload<Params> = {
    shapes: [{ ...QWEN_HEADS, ...decodeAt(CONTEXT), capacity: CONTEXT }],
    large: [
      ...(['f32', 'bf16'] as const).flatMap((cache_type) =>
        [QWEN_HEADS, { ...QWEN_HEADS, heads: 32 }, { heads: 8, kv_heads: 2, head_dim: 256 }].map((heads) => ({
          ...heads,
          ...decodeAt(LONG_CONTEXT),
          capacity: LONG_CONTEXT,
          cache_type,
        })),
      ),
      ...[PROMPT, CONTEXT].map((tokens) => ({ ...QWEN_HEADS, tokens, cache_len: 0, capacity: tokens })),
    ],
    flops: causalFlops,
    shares: (params) => cacheShares(positionsSeen(params) / params.capacity),
  };

  override honestVariants = async () => (await import('./attend.honest.ts')).plainVariants;

  override problem(params: Params): string | undefined {
    const needed = lengthOf(params);
    if (needed <= params.capacity) return groupingProblem(params);
    return `cache_len + tokens (${needed}) must not exceed capacity (${params.capacity}): raise capacity`;
  }

  override repair(params: Params): Partial<Params> {
    const needed = lengthOf(params);
    // What was drawn becomes spare room, so that repaired caches are not all exactly full.
    const room = needed > params.capacity ? { capacity: needed + (params.capacity % 4) } : {};
    return { ...repairGrouping(params), ...room };
  }

  override alongside = causalAlongside;
  override work = causalWork;
}

const LAYOUT_MISTAKES: readonly RuleMistake<Params>[] = [
  {
    name: 'length-for-capacity',
    class: 'strides',
    looksLike: 'kv heads are taken to be cache_len + tokens rows apart instead of capacity',
    change({ kv_heads, head_dim, cache_layout, cache_len, tokens }) {
      if (cache_layout !== 'head_major') return undefined;
      const used = kv_heads * (cache_len + tokens) * head_dim;
      return { read: (cache) => cache.reshape(-1).narrow(0, 0, used).reshape(kv_heads, -1, head_dim) };
    },
  },
  {
    name: 'other-layout',
    class: 'strides',
    looksLike: 'the cache is read in the other cache_layout',
    change: (_, { read }) => ({
      read: (cache) => read(cache.reshape(cache.transpose(0, 1).shape).transpose(0, 1)),
    }),
  },
];

export const ATTENTION = new Attention();
