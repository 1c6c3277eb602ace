import { cacheWriter } from '../cache-writer.ts';
import { cpuKernel } from '../kernel.ts';
import { slotOf } from '../paging.ts';

export const paged_kv_write = cpuKernel<'paged_kv_write'>((operands, params) => {
  const { kv_heads, new_tokens, block_size } = params;
  const write = cacheWriter(operands, params);
  const blockTable = operands.indices('block_table');
  return () => {
    for (let t = 0; t < new_tokens; t++) {
      const slot = slotOf(blockTable, block_size, params.cache_len + t);
      for (let head = 0; head < kv_heads; head++) write(t * kv_heads + head, slot * kv_heads + head);
    }
  };
});
