import type {
  FormulaCase,
  FormulaFamily,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  Workload,
} from '@opdiff/harness/spec';
import { CONVENTIONS, convention, flag, size } from '@opdiff/harness/spec';
import { CONTEXT, cacheShares, decodeAt, PROMPT, QWEN_HEADS } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { SINK_MISTAKES } from './attend.faults.ts';
import type { Attended } from './attend.ts';
import { CACHE_MISREADINGS } from './cache.faults.ts';
import { CAUSAL_CASES, causalAlongside, THIN } from './causal.cases.ts';
import { causalFamilies, drawCausal } from './causal.draw.ts';
import { causalFaults, type RuleMistake } from './causal.faults.ts';
import { attendCausally, type Causal } from './causal.formula.ts';
import {
  CAUSAL_HEADS,
  CAUSAL_SETTINGS,
  CausalSpec,
  causalFlops,
  causalLengths,
  causalProblem,
  lengthOf,
  positionsSeen,
  repairCausal,
  spansOf,
} from './causal.ts';
import { MIXED_CASES, MIXED_RING_CASES, OPTION_CASES, SINK_OPTION_CASES } from './options.cases.ts';
import { OPTION_MISTAKES, SINK_OPTION_MISTAKES } from './options.faults.ts';
import { OPTION_INPUTS, OPTIONS_FORMULA, settingsOf, valueAxis } from './options.ts';
import { RING_CASES } from './ring.cases.ts';
import { RING_MISTAKES } from './ring.faults.ts';

const lengths = causalLengths(({ capacity }) => capacity);

type Params = FormulaParams<Attention>;

function cacheRows({ kv_heads, capacity, cache_layout }: Params): Record<string, number> {
  return cache_layout === 'head_major' ? { kv_heads, capacity } : { capacity, kv_heads };
}

function keysShape(params: Params): Record<string, number> {
  return { ...cacheRows(params), head_dim: params.head_dim };
}

function valuesShape(params: Params): Record<string, number> {
  return { ...cacheRows(params), ...valueAxis(params) };
}

/** The rows that must be in the cache. */
function rowsNeeded(sizes: Parameters<typeof positionsSeen>[0] & { readonly ring?: unknown }): number {
  return sizes.ring ? positionsSeen(sizes) : lengthOf(sizes);
}

function rulesOf(inputs: FormulaInputs<Attention>, params: Params): Causal {
  const read: Causal['read'] = (cache) => (params.cache_layout === 'head_major' ? cache : cache.transpose(0, 1));
  const rowsOf: Causal['rowsOf'] = params.ring ? (positions) => positions.remainder(params.capacity) : undefined;
  return { ...inputs, ...settingsOf(params), span: spansOf(params), read, rowsOf };
}

/** In a ring, that is the latest of the positions that share the row, or a negative one if there is none yet. */
function positionIn(cacheRow: number, params: Params): number {
  const { cache_layout, capacity, kv_heads, ring } = params;
  const row = cache_layout === 'head_major' ? cacheRow % capacity : Math.floor(cacheRow / kv_heads);
  return ring ? row + capacity * Math.floor((lengthOf(params) - 1 - row) / capacity) : row;
}

const LONG_CONTEXT = 8192;

export class Attention extends CausalSpec {
  readonly name = 'attention';
  override readonly formula = [
    'y[t, h] = Σ softmax(score[t, h, s], sinks[h]) · v[s] over the positions s ≤ cache_len + t, or the last `window` of them, in kv head ⌊h / (heads / kv_heads)⌋',
    ...OPTIONS_FORMULA,
  ].join('\n');
  readonly params = {
    tokens: lengths.tokens,
    ...CAUSAL_HEADS,
    capacity: size('positions that the cache has room for', {
      default: (sizes) => rowsNeeded(sizes) + 3,
      drawUpTo: 160,
    }),
    cache_len: lengths.cache_len,
    ...CAUSAL_SETTINGS,
    has_sinks: flag('each head has one more score, with no value', false),
    cache_layout: CONVENTIONS.cache_layout,
    strided: CONVENTIONS.strided,
    ring: convention(
      'position s lies in row s mod capacity. The cache holds all that the queries see, and older rows that they must not',
      [false, true],
    ),
  };
  readonly inputs = {
    q: ['tokens', 'heads', 'head_dim'],
    cache_k: { shape: keysShape, type: 'cache_type', padded: false },
    cache_v: { shape: valuesShape, type: 'cache_type', padded: false },
    sinks: { shape: ['heads'], type: 'f32', when: 'has_sinks' },
    ...OPTION_INPUTS,
  } as const;

  compute(inputs: FormulaInputs<Attention>, params: Params): Attended {
    return attendCausally(rulesOf(inputs, params));
  }

  override readonly families: Record<string, FormulaFamily<Attention>> = causalFamilies(
    (profile, params: Params, stream) => {
      const sequence = { start: 0, end: params.tokens, past: params.cache_len };
      return drawCausal(profile, params, stream, [sequence], (row) => ({
        sequence,
        position: positionIn(row, params),
      }));
    },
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
    ...OPTION_CASES,
    ...SINK_OPTION_CASES,
    ...RING_CASES,
  ];

  override readonly mixedCases: FormulaCase<Attention>[] = [
    ...MIXED_CASES.map((row) => ({ ...row, ring: false, has_sinks: true })),
    ...MIXED_RING_CASES,
  ];

  override readonly faults: FormulaFault<Attention>[] = [
    ...causalFaults(rulesOf, LAYOUT_MISTAKES, SINK_MISTAKES, [
      ...OPTION_MISTAKES,
      ...SINK_OPTION_MISTAKES,
      ...RING_MISTAKES,
    ]),
    ...CACHE_MISREADINGS,
  ];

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
    const needed = rowsNeeded(params);
    if (needed <= params.capacity) return causalProblem(params);
    if (params.ring) {
      return `the queries see ${needed} positions, but the ring holds ${params.capacity}: raise capacity, or set a window with window + tokens − 1 ≤ capacity`;
    }
    return `cache_len + tokens (${needed}) must not exceed capacity (${params.capacity}): raise capacity`;
  }

  override repair(params: Params): Partial<Params> {
    const changes = repairCausal(params);
    const needed = rowsNeeded({ ...params, ...changes });
    // What was drawn becomes spare room, so that repaired caches are not all exactly full.
    const room = needed > params.capacity ? { capacity: needed + (params.capacity % 4) } : {};
    return { ...changes, ...room };
  }

  override alongside = causalAlongside;
}

const LAYOUT_MISTAKES: readonly RuleMistake<Params>[] = [
  {
    name: 'length-for-capacity',
    class: 'strides',
    looksLike: 'kv heads are taken to be cache_len + tokens rows apart instead of capacity',
    change({ kv_heads, capacity, cache_layout, cache_len, tokens }) {
      if (cache_layout !== 'head_major') return undefined;
      const used = Math.min(cache_len + tokens, capacity);
      return {
        read: (cache) =>
          cache
            .reshape(kv_heads * capacity, -1)
            .narrow(0, 0, kv_heads * used)
            .reshape(kv_heads, used, -1),
      };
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
