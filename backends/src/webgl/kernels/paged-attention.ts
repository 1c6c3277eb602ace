import { builtin } from '../builtin.ts';
import { scoresFit } from '../shared/attend.ts';
import { attendCausally, visibleAtMost } from '../shared/causal.ts';

export const paged_attention = builtin<'paged_attention'>(
  ({ q, cache_k, cache_v, block_table, y }, { block_size, table_len, cache_len, window, scale }, plan) => {
    const pages = { table: block_table, blockSize: block_size };
    const causal = { cacheLen: cache_len, capacity: table_len * block_size, window, pages };
    attendCausally(plan, { q, keys: cache_k, values: cache_v, y, scale }, causal);
  },
  ({ tokens, heads, block_size, table_len, window }) =>
    scoresFit(tokens, heads, visibleAtMost(table_len * block_size, window)),
);
