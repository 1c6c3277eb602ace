import { appendOperands, KvCacheAppend, type Params } from './kv-cache-append.ts';

export class KvCacheAppendHeadMajor extends KvCacheAppend {
  readonly name = 'kv_cache_append_head_major';
  readonly formula = 'cache[h, cache_len + t] = new[h, t], for keys and for values';
  readonly operands = appendOperands(
    ({ kv_heads, capacity, head_dim }) => ({ kv_heads, capacity, head_dim }),
    ({ kv_heads, new_tokens, head_dim }) => ({ kv_heads, new_tokens, head_dim }),
  );

  protected placeOf(row: number, { capacity, cache_len, new_tokens }: Params): number {
    return Math.floor(row / new_tokens) * capacity + cache_len + (row % new_tokens);
  }
}
