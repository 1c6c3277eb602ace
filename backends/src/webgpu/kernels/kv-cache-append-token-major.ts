import { builtin } from '../builtin.ts';
import { append } from '../shared/append.ts';

const addressing = /* wgsl */ `
fn cache_row(row: u32) -> u32 { return p.cache_len * p.kv_heads + row; }`;

export const kv_cache_append_token_major = builtin<'kv_cache_append_token_major'>((params) =>
  append(addressing, params),
);
