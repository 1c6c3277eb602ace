/** The mistakes in a cache that wraps. */
import type { RuleMistake } from './causal.faults.ts';
import { lengthOf, spansOf } from './causal.ts';
import type { RingParams } from './ring.cases.ts';

function inRing(change: RuleMistake<RingParams>['change']): RuleMistake<RingParams>['change'] {
  return (params, ...rest) => (params.ring ? change(params, ...rest) : undefined);
}

export const RING_MISTAKES: readonly RuleMistake<RingParams>[] = [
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
