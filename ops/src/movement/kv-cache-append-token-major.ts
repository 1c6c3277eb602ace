import {
  APPEND_FAULTS,
  type AppendFault,
  appendOperands,
  KvCacheAppend,
  misplaced,
  type Params,
} from './kv-cache-append.ts';

export class KvCacheAppendTokenMajor extends KvCacheAppend {
  readonly name = 'kv_cache_append_token_major';
  readonly formula = 'cache[cache_len + t, h] = new[t, h], for keys and for values';
  readonly operands = appendOperands(
    ({ capacity, kv_heads, head_dim }) => ({ capacity, kv_heads, head_dim }),
    ({ new_tokens, kv_heads, head_dim }) => ({ new_tokens, kv_heads, head_dim }),
  );

  override readonly faults: AppendFault[] = [
    ...APPEND_FAULTS,
    {
      name: 'heads-left-out-of-offset',
      class: 'strides',
      looksLike: 'the offset is cache_len · head_dim, without the factor kv_heads',
      outputs: misplaced((row, { cache_len }) => cache_len + row),
    },
    {
      name: 'cache-head-major',
      class: 'strides',
      looksLike: 'the cache is written as [kv_heads, capacity, head_dim]',
      outputs: misplaced(
        (row, { kv_heads, capacity, cache_len }) =>
          (row % kv_heads) * capacity + cache_len + Math.floor(row / kv_heads),
      ),
    },
    {
      name: 'first-token-only',
      class: 'tails',
      looksLike: 'only the first new token is written',
      outputs: misplaced((row, params) => (row < params.kv_heads ? this.placeOf(row, params) : -1)),
    },
  ];

  override honestVariants = async () => [(await import('./gathers.honest.ts')).tokenMajor];

  protected placeOf(row: number, { kv_heads, cache_len }: Params): number {
    return cache_len * kv_heads + row;
  }
}

export const KV_CACHE_APPEND_TOKEN_MAJOR = new KvCacheAppendTokenMajor();
