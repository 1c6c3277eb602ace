import type { Dispatch } from '../builtin.ts';

const RUN = /* wgsl */ `
fn run(index: u32) {
  let row = index / p.head_dim;
  let column = index % p.head_dim;
  let destination = cache_row(row) * p.head_dim + column;
  copy_new_k_to_cache_k(row * p.new_k_step + column, destination);
  copy_new_v_to_cache_v(row * p.new_v_step + column, destination);
}`;

type Sizes = Readonly<Record<'new_tokens' | 'kv_heads' | 'head_dim' | 'cache_len', number>>;

/** Copies each new row of keys and values to the row of the cache that `addressing`'s `cache_row` gives. */
export function append(addressing: string, params: Sizes, more: Readonly<Record<string, number>> = {}): Dispatch {
  const { new_tokens, kv_heads, head_dim, cache_len } = params;
  const sizes = { new_tokens, kv_heads, head_dim, cache_len, ...more };
  return { code: addressing + RUN, items: new_tokens * kv_heads * head_dim, sizes };
}
