/** The cases and the mistakes of a cache that wraps. */
import type { EdgeCase } from '@opdiff/harness/spec';
import { each } from '../each.ts';
import { DECODE, probing, THIN } from './causal.cases.ts';
import type { RuleMistake } from './causal.faults.ts';
import { type CausalParams, lengthOf, spansOf } from './causal.ts';

type Params = CausalParams & { readonly capacity: number; readonly ring: boolean };

const CASES: EdgeCase<Params>[] = [
  {
    why: 'a window across the end of the ring',
    heads: 4,
    kv_heads: 2,
    head_dim: 8,
    capacity: 13,
    cache_len: 28,
    window: 7,
  },
  ...each({
    why: 'a ring as long as the window, around its first lap',
    ...DECODE,
    capacity: 16,
    window: 16,
    cache_len: [14, 15, 16],
  }),
  {
    why: 'the queries themselves wrap, and need every row',
    ...THIN,
    tokens: 19,
    capacity: 40,
    cache_len: 70,
    window: 22,
  },
  ...each({
    why: 'rows of earlier laps must not matter',
    ...THIN,
    tokens: [1, 3],
    capacity: 100,
    cache_len: 330,
    window: 70,
    input: 'behind_window',
    poison: 'nan',
  }),
  { why: 'positions past 65,535', ...DECODE, capacity: 24, cache_len: 70_001, window: 20, input: 'marked' },
  {
    why: 'exact scores pin the scale',
    level: 'narrow',
    ...probing('exact_scores', 30, 1, 8, 8),
    scale: 0.25,
    window: 2,
  },
  ...[probing('sweep', 2300, 1, 130, 16), probing('sweep', 2300, 131, 1, 16)].map((sizes) => ({
    why: 'every row of a long ring decides an output',
    level: 'narrow' as const,
    ...sizes,
    capacity: 1200,
    window: 1031,
  })),
];

export const RING_CASES = CASES.map((row) => ({ ...row, ring: true }));

function inRing(change: RuleMistake<Params>['change']): RuleMistake<Params>['change'] {
  return (params, ...rest) => (params.ring ? change(params, ...rest) : undefined);
}

export const RING_MISTAKES: readonly RuleMistake<Params>[] = [
  {
    name: 'ring-not-wrapped',
    class: 'index arithmetic',
    looksLike: 'positions do not wrap, and those past the ring read as zeros',
    change: inRing(() => ({ rowsOf: (positions) => positions })),
  },
  {
    name: 'ring-wraps-at-window',
    class: 'index arithmetic',
    looksLike: 'positions wrap at the window instead of at capacity',
    change: inRing(({ window, capacity }) => ({ rowsOf: (positions) => positions.remainder(window || capacity) })),
  },
  {
    name: 'ring-wraps-once',
    class: 'index arithmetic',
    looksLike: 'capacity is taken off a position only once, and rows past the ring read as zeros',
    change: inRing(({ capacity }) => ({ rowsOf: (positions) => positions.sub(positions.ge(capacity).mul(capacity)) })),
  },
  {
    name: 'stale-rows-seen',
    class: 'window',
    looksLike: 'a query sees all the earlier positions that are still in the ring, whatever the window',
    change: inRing((params, { span }) => {
      const oldest = lengthOf(params) - params.capacity;
      return oldest > 0 ? { span: (token) => ({ ...span(token), first: oldest }) } : undefined;
    }),
  },
  {
    name: 'rows-taken-for-positions',
    class: 'window',
    looksLike: 'a full ring is read as if its last rows were the newest',
    change: inRing((params) => {
      const cache_len = Math.min(params.cache_len, params.capacity - params.tokens);
      return { span: spansOf({ ...params, cache_len }) };
    }),
  },
];
