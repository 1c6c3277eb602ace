import { builtin } from '../builtin.ts';
import { attend, CAUSAL_SLOTS } from '../shared/attend.ts';

const CACHE_KEYS = /* wgsl */ `${CAUSAL_SLOTS}

fn key_start(kv_head: u32, position: u32) -> u32 {
  return (kv_head * p.head_rows + position * p.position_rows) * p.head_dim;
}`;

export const attention = builtin<'attention'>((params, context) => {
  const { kv_heads, capacity, cache_len, window, cache_layout } = params;
  const [head_rows, position_rows] = cache_layout === 'head_major' ? [capacity, 1] : [1, kv_heads];
  const maxSlots = Math.min(window || capacity, capacity);
  const sizes = { cache_len, window, head_rows, position_rows };
  return attend(
    { ...params, maxSlots, cache: ['cache_k', 'cache_v'], addressing: CACHE_KEYS, isCausal: true, sizes },
    context,
  );
});

const PAGED_KEYS = /* wgsl */ `${CAUSAL_SLOTS}

fn key_start(kv_head: u32, position: u32) -> u32 {
  let block = u32(load_block_table(position / p.block_size));
  return ((block * p.block_size + position % p.block_size) * p.kv_heads + kv_head) * p.head_dim;
}`;

export const paged_attention = builtin<'paged_attention'>((params, context) => {
  const { block_size, table_len, cache_len, window } = params;
  const maxSlots = Math.min(window || Number.POSITIVE_INFINITY, table_len * block_size);
  const sizes = { cache_len, window, block_size };
  return attend(
    { ...params, maxSlots, cache: ['cache_k', 'cache_v'], addressing: PAGED_KEYS, isCausal: true, sizes },
    context,
  );
});

const LISTED_KEYS = /* wgsl */ `
fn slots_of(token: u32) -> vec2u { return vec2u(token, token + 1) * p.picks; }

fn key_start(kv_head: u32, slot: u32) -> u32 {
  let row = load_indices(slot);
  return select(NO_KEY, u32(row) * p.head_dim, row >= 0);
}`;

export const sparse_attention = builtin<'sparse_attention'>((params, context) => {
  const { picks } = params;
  return attend(
    { ...params, kv_heads: 1, maxSlots: picks, cache: ['kv', 'kv'], addressing: LISTED_KEYS, sizes: { picks } },
    context,
  );
});
