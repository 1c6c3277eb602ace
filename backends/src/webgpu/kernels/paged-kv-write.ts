import { builtin } from '../builtin.ts';
import { append } from '../shared/append.ts';

const addressing = /* wgsl */ `
fn cache_row(row: u32) -> u32 {
  let position = p.cache_len + row / p.kv_heads;
  let block = u32(load_block_table(position / p.block_size));
  return (block * p.block_size + position % p.block_size) * p.kv_heads + row % p.kv_heads;
}`;

export const paged_kv_write = builtin<'paged_kv_write'>((params) =>
  append(addressing, params, { block_size: params.block_size }),
);
