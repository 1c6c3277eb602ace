import { builtin } from '../builtin.ts';
import { append } from '../shared/append.ts';

const addressing = /* wgsl */ `
fn cache_row(row: u32) -> u32 { return row / p.new_tokens * p.capacity + p.cache_len + row % p.new_tokens; }`;

export const kv_cache_append_head_major = builtin<'kv_cache_append_head_major'>((params) =>
  append(addressing, params, { capacity: params.capacity }),
);
