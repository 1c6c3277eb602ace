import { Attender, visibleCount } from '../attender.ts';
import { cpuKernel } from '../kernel.ts';
import { slotOf } from '../paging.ts';

export const paged_attention = cpuKernel<'paged_attention'>((operands, params) => {
  const { tokens, heads, kv_heads, head_dim, block_size, table_len, window, scale, cache_type } = params;
  const blockTable = operands.indices('block_table');
  const attender = new Attender({
    keys: operands.rows('cache_k', cache_type, head_dim),
    values: operands.rows('cache_v', cache_type, head_dim),
    q: operands.input('q'),
    y: operands.output('y'),
    heads,
    scale,
    reach: table_len * block_size,
  });
  const groupSize = heads / kv_heads;
  return () => {
    for (let t = 0; t < tokens; t++) {
      const count = visibleCount(params.cache_len + t, window);
      const first = params.cache_len + t + 1 - count;
      for (let head = 0; head < heads; head++) {
        const kvHead = Math.floor(head / groupSize);
        for (let i = 0; i < count; i++)
          attender.seen[i] = slotOf(blockTable, block_size, first + i) * kv_heads + kvHead;
        attender.attend(t, head, count);
      }
    }
  };
});
