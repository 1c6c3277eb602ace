import { cacheWriter } from '../cache-writer.ts';
import { cpuKernel } from '../kernel.ts';

export const kv_cache_append_token_major = cpuKernel<'kv_cache_append_token_major'>((operands, params) => {
  const { kv_heads, new_tokens } = params;
  const write = cacheWriter(operands, params);
  return () => {
    for (let row = 0; row < new_tokens * kv_heads; row++) write(row, params.cache_len * kv_heads + row);
  };
});
