import { builtin } from '../builtin.ts';
import { attend, CAUSAL_SLOTS } from '../shared/attend.ts';

const addressing = /* wgsl */ `${CAUSAL_SLOTS}

fn key_start(kv_head: u32, position: u32) -> u32 {
  return (kv_head * p.head_rows + position * p.position_rows) * p.head_dim;
}`;

export const attention = builtin<'attention'>((params, context) => {
  const { kv_heads, capacity, cache_len, window, cache_layout } = params;
  const [head_rows, position_rows] = cache_layout === 'head_major' ? [capacity, 1] : [1, kv_heads];
  const maxSlots = Math.min(window || capacity, capacity);
  const sizes = { cache_len, window, head_rows, position_rows };
  return attend({ ...params, maxSlots, cache: ['cache_k', 'cache_v'], addressing, sizes }, context);
});
