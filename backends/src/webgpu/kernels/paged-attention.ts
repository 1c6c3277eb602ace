import { builtin } from '../builtin.ts';
import { attend, CAUSAL_SLOTS } from '../shared/attend.ts';

const addressing = /* wgsl */ `${CAUSAL_SLOTS}

fn key_start(kv_head: u32, position: u32) -> u32 {
  let block = u32(load_block_table(position / p.block_size));
  return ((block * p.block_size + position % p.block_size) * p.kv_heads + kv_head) * p.head_dim;
}`;

export const paged_attention = builtin<'paged_attention'>((params, context) => {
  const { block_size, table_len, cache_len, window } = params;
  const maxSlots = Math.min(window || Number.POSITIVE_INFINITY, table_len * block_size);
  const sizes = { cache_len, window, block_size };
  return attend({ ...params, maxSlots, cache: ['cache_k', 'cache_v'], addressing, sizes }, context);
});
