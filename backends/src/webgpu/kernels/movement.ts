import { builtin, type Dispatch } from '../builtin.ts';

const APPEND = /* wgsl */ `
fn run(index: u32) {
  let row = index / p.head_dim;
  let column = index % p.head_dim;
  let destination = cache_row(row) * p.head_dim + column;
  copy_new_k_to_cache_k(row * p.new_k_step + column, destination);
  copy_new_v_to_cache_v(row * p.new_v_step + column, destination);
}`;

type Sizes = Readonly<Record<'new_tokens' | 'kv_heads' | 'head_dim' | 'cache_len', number>>;

/** Copies each new row of keys and values to the row of the cache that `addressing`'s `cache_row` gives. */
function append(addressing: string, params: Sizes, more: Readonly<Record<string, number>> = {}): Dispatch {
  const { new_tokens, kv_heads, head_dim, cache_len } = params;
  const sizes = { new_tokens, kv_heads, head_dim, cache_len, ...more };
  return { code: addressing + APPEND, items: new_tokens * kv_heads * head_dim, sizes };
}

const HEAD_MAJOR_ROWS = /* wgsl */ `
fn cache_row(row: u32) -> u32 { return row / p.new_tokens * p.capacity + p.cache_len + row % p.new_tokens; }`;

export const kv_cache_append_head_major = builtin<'kv_cache_append_head_major'>((params) =>
  append(HEAD_MAJOR_ROWS, params, { capacity: params.capacity }),
);

const TOKEN_MAJOR_ROWS = /* wgsl */ `
fn cache_row(row: u32) -> u32 { return p.cache_len * p.kv_heads + row; }`;

export const kv_cache_append_token_major = builtin<'kv_cache_append_token_major'>((params) =>
  append(TOKEN_MAJOR_ROWS, params),
);

const PAGED_ROWS = /* wgsl */ `
fn cache_row(row: u32) -> u32 {
  let position = p.cache_len + row / p.kv_heads;
  let block = u32(load_block_table(position / p.block_size));
  return (block * p.block_size + position % p.block_size) * p.kv_heads + row % p.kv_heads;
}`;

export const paged_kv_write = builtin<'paged_kv_write'>((params) =>
  append(PAGED_ROWS, params, { block_size: params.block_size }),
);

const CAST = /* wgsl */ `
fn run(index: u32) {
  copy_x_to_y(index, index);
}`;

export const cast = builtin<'cast'>(({ count }) => ({ code: CAST, items: count }));

const STRIDED_COPY = /* wgsl */ `
fn run(index: u32) {
  let place = vec3u(index / p.inner / p.middle, index / p.inner % p.middle, index % p.inner);
  let source = p.x_offset + dot(place, vec3u(p.x_outer, p.x_middle, p.x_inner));
  copy_x_to_y(source, p.y_offset + dot(place, vec3u(p.y_outer, p.y_middle, p.y_inner)));
}`;

export const strided_copy = builtin<'strided_copy'>((params) => {
  const { outer, middle, inner, x_offset, x_outer, x_middle, x_inner, y_offset, y_outer, y_middle, y_inner } = params;
  const sizes = { middle, inner, x_offset, x_outer, x_middle, x_inner, y_offset, y_outer, y_middle, y_inner };
  return { code: STRIDED_COPY, items: outer * middle * inner, sizes };
});

const SCATTER_ROWS = /* wgsl */ `
fn run(index: u32) {
  let row = load_targets(index / p.cols);
  if (row >= 0) { copy_x_to_cache(index, u32(row) * p.cols + index % p.cols); }
}`;

export const scatter_rows = builtin<'scatter_rows'>(({ rows, cols }) => ({
  code: SCATTER_ROWS,
  items: rows * cols,
  sizes: { cols },
}));

const MAPPINGS = ['position', 'ring', 'block_start', 'closed_count', 'closed_entry'];

const POSITION_MAP = /* wgsl */ `
fn mapped(position: i32, period: i32, base: i32) -> i32 {
  switch (p.mapping) {
    case ${MAPPINGS.indexOf('ring')}: { return base + position % period; }
    case ${MAPPINGS.indexOf('block_start')}: { return position - position % period; }
    case ${MAPPINGS.indexOf('closed_count')}: { return (position + 1) / period; }
    case ${MAPPINGS.indexOf('closed_entry')}: {
      return select(-1, base + position / period, (position + 1) % period == 0);
    }
    default: { return position; }
  }
}

fn run(token: u32) {
  store_y(token, mapped(i32(p.cache_len + token), i32(p.period), i32(p.base)));
}`;

export const position_map = builtin<'position_map'>(({ tokens, cache_len, mapping, period, base }) => ({
  code: POSITION_MAP,
  items: tokens,
  sizes: { cache_len, mapping: MAPPINGS.indexOf(mapping), period, base },
}));

const SELECTED_ENTRIES = /* wgsl */ `
fn entry_at(token: u32, slot: u32) -> i32 { return load_selected(token * p.entries + slot); }`;

const CLOSED_ENTRIES = /* wgsl */ `
fn entry_at(token: u32, slot: u32) -> i32 {
  return select(-1, i32(slot), slot < u32(load_positions(token) + 1) / p.rate);
}`;

const INDEX_LIST = /* wgsl */ `
fn run(index: u32) {
  let token = index / p.indices_step;
  let slot = index % p.indices_step;
  let ring = i32(p.ring);
  if (slot < p.window) {
    let position = load_positions(token) - i32(p.window) + 1 + i32(slot);
    store_indices(index, select(-1, position % ring, position >= 0));
  } else {
    let entry = entry_at(token, slot - p.window);
    store_indices(index, select(-1, ring + entry, entry >= 0));
  }
}`;

export const index_list = builtin<'index_list'>(({ tokens, window, ring, entries, rate, has_selected }) => ({
  code: (has_selected ? SELECTED_ENTRIES : CLOSED_ENTRIES) + INDEX_LIST,
  items: tokens * (window + entries),
  sizes: { window, ring, entries, rate },
}));
