import { appendOperands, KvCacheAppend, type Params } from './kv-cache-append.ts';

export class KvCacheAppendTokenMajor extends KvCacheAppend {
  readonly name = 'kv_cache_append_token_major';
  readonly formula = 'cache[cache_len + t, h] = new[t, h], for keys and for values';
  readonly operands = appendOperands(
    ({ capacity, kv_heads, head_dim }) => ({ capacity, kv_heads, head_dim }),
    ({ new_tokens, kv_heads, head_dim }) => ({ new_tokens, kv_heads, head_dim }),
  );

  protected placeOf(row: number, { kv_heads, cache_len }: Params): number {
    return cache_len * kv_heads + row;
  }
}
