import {
  APPEND_FAULTS,
  type AppendFault,
  appendOperands,
  KvCacheAppend,
  misplaced,
  type Params,
} from './kv-cache-append.ts';

export class KvCacheAppendHeadMajor extends KvCacheAppend {
  readonly name = 'kv_cache_append_head_major';
  readonly formula = 'cache[h, cache_len + t] = new[h, t], for keys and for values';
  readonly operands = appendOperands(
    ({ kv_heads, capacity, head_dim }) => ({ kv_heads, capacity, head_dim }),
    ({ kv_heads, new_tokens, head_dim }) => ({ kv_heads, new_tokens, head_dim }),
  );

  override readonly faults: AppendFault[] = [
    ...APPEND_FAULTS,
    {
      name: 'length-for-capacity',
      class: 'strides',
      looksLike: 'heads are taken to lie cache_len + new_tokens rows apart, not capacity',
      outputs: misplaced((row, params) =>
        this.placeOf(row, { ...params, capacity: params.cache_len + params.new_tokens }),
      ),
    },
    {
      name: 'cache-token-major',
      class: 'strides',
      looksLike: 'the cache is written as [capacity, kv_heads, head_dim]',
      outputs: misplaced(
        (row, { kv_heads, cache_len, new_tokens }) =>
          (cache_len + (row % new_tokens)) * kv_heads + Math.floor(row / new_tokens),
      ),
    },
    {
      name: 'first-token-only',
      class: 'tails',
      looksLike: 'only the first new token is written',
      outputs: misplaced((row, params) => (row % params.new_tokens === 0 ? this.placeOf(row, params) : -1)),
    },
    {
      name: 'first-head-only',
      class: 'head mapping',
      looksLike: 'only the first head is written',
      outputs: misplaced((row, params) => (row < params.new_tokens ? this.placeOf(row, params) : -1)),
    },
  ];

  override honestVariants = async () => [(await import('./gathers.honest.ts')).headMajor];

  protected placeOf(row: number, { capacity, cache_len, new_tokens }: Params): number {
    return Math.floor(row / new_tokens) * capacity + cache_len + (row % new_tokens);
  }
}

export const KV_CACHE_APPEND_HEAD_MAJOR = new KvCacheAppendHeadMajor();
