import { builtin } from '../builtin.ts';
import { scoresFit } from '../shared/attend.ts';
import { attendCausally, visibleAtMost } from '../shared/causal.ts';
import { transposed } from '../view.ts';

export const attention = builtin<'attention'>(
  ({ q, cache_k, cache_v, sinks, y }, { cache_layout, cache_len, capacity, window, scale }, plan) => {
    const [keys, values] = cache_layout === 'head_major' ? [cache_k, cache_v].map(transposed) : [cache_k, cache_v];
    attendCausally(plan, { q, keys, values, sinks, y, scale }, { cacheLen: cache_len, capacity, window });
  },
  ({ tokens, heads, capacity, window }) => scoresFit(tokens, heads, visibleAtMost(capacity, window)),
);
