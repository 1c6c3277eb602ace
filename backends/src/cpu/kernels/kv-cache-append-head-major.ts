import { cacheWriter } from '../cache-writer.ts';
import { cpuKernel } from '../kernel.ts';

export const kv_cache_append_head_major = cpuKernel<'kv_cache_append_head_major'>((operands, params) => {
  const { kv_heads, capacity, new_tokens } = params;
  const write = cacheWriter(operands, params);
  return () => {
    for (let head = 0; head < kv_heads; head++) {
      for (let t = 0; t < new_tokens; t++) write(head * new_tokens + t, head * capacity + params.cache_len + t);
    }
  };
});
