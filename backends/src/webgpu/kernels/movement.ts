import type { OpParams } from '../../op-types.ts';
import { builtin, type Dispatch } from '../builtin.ts';
import { blockQuantizer } from '../shader/encoders.ts';

type Write = Pick<OpParams<'paged_kv_write'>, 'new_tokens' | 'kv_heads' | 'head_dim' | 'cache_len' | 'cache_type'>;

/** Stores one side's item, which is an element or a block of 32. */
function storeOf(side: 'k' | 'v', type: Write['cache_type']): { helper?: string; store: string } {
  const [rows, cache] = [`new_${side}`, `cache_${side}`];
  const start = `row * p.${rows}_step`;
  if (type === 'q8_0' || type === 'q4_0') {
    const store = `quantize_${rows}_to_${cache}(${start} + 32 * column, destination);`;
    return { helper: blockQuantizer(rows, cache, type), store };
  }
  if (!type.startsWith('fp8')) return { store: `copy_${rows}_to_${cache}(${start} + column, destination);` };
  return { store: `store_${cache}(destination, load_${rows}(${start} + column) / load_${side}_scale(0));` };
}

/** Stores each new row of keys and values in the row of the cache that `addressing`'s `cache_row` gives. */
function append(addressing: string, params: Write, more: Dispatch['sizes'], guard = ''): Dispatch {
  const { new_tokens, kv_heads, head_dim, cache_len, cache_type } = params;
  const [keys, values] = [storeOf('k', cache_type), storeOf('v', cache_type)];
  const width = keys.helper ? head_dim / 32 : head_dim;
  const code = /* wgsl */ `${addressing}${keys.helper ?? ''}${values.helper ?? ''}
fn run(index: u32) {
  let row = index / p.width;
  let column = index % p.width;
  ${guard}
  let destination = cache_row(row) * p.width + column;
  ${keys.store}
  ${values.store}
}`;
  return { code, items: new_tokens * kv_heads * width, sizes: { new_tokens, kv_heads, width, cache_len, ...more } };
}

const slotOf = (ring: boolean): string => /* wgsl */ `
fn slot_of(token: u32) -> u32 { return (p.cache_len + token)${ring ? ' % p.capacity' : ''}; }`;

const HEAD_MAJOR_ROWS = /* wgsl */ `
fn cache_row(row: u32) -> u32 { return row / p.new_tokens * p.capacity + slot_of(row % p.new_tokens); }`;

export const kv_cache_append_head_major = builtin<'kv_cache_append_head_major'>((params) =>
  append(slotOf(params.ring) + HEAD_MAJOR_ROWS, params, { capacity: params.capacity }),
);

const TOKEN_MAJOR_ROWS = /* wgsl */ `
fn cache_row(row: u32) -> u32 { return p.cache_len * p.kv_heads + row; }`;

const TOKEN_MAJOR_RING_ROWS = /* wgsl */ `
fn cache_row(row: u32) -> u32 { return (p.cache_len + row / p.kv_heads) % p.capacity * p.kv_heads + row % p.kv_heads; }`;

export const kv_cache_append_token_major = builtin<'kv_cache_append_token_major'>((params) =>
  append(params.ring ? TOKEN_MAJOR_RING_ROWS : TOKEN_MAJOR_ROWS, params, { capacity: params.capacity }),
);

const ONE_SEQUENCE = /* wgsl */ `
fn position_of(token: u32) -> u32 { return p.cache_len + token; }`;

/** The rows of the table lie end to end, so each sequence has a stretch of positions to itself. */
const SEQUENCES = /* wgsl */ `
fn position_of(token: u32) -> u32 {
  // The last sequence that starts at the token or before it: any empty ones come earlier.
  var seq = 0u;
  for (var end = p.seqs; end - seq > 1;) {
    let middle = (seq + end) / 2;
    if (u32(load_seq_starts(middle)) <= token) { seq = middle; } else { end = middle; }
  }
  return seq * p.block_table_step * p.block_size + u32(load_cache_lens(seq) - load_seq_starts(seq) + i32(token));
}`;

const SKIP_PADDING = /* wgsl */ 'if (row / p.kv_heads >= u32(load_seq_starts(p.seqs))) { return; }';

const PAGED_ROWS = /* wgsl */ `
fn cache_row(row: u32) -> u32 {
  let position = position_of(row / p.kv_heads);
  let block = u32(load_block_table(position / p.block_size));
  return (block * p.block_size + position % p.block_size) * p.kv_heads + row % p.kv_heads;
}`;

export const paged_kv_write = builtin<'paged_kv_write'>((params) => {
  const { block_size, seqs, batched } = params;
  if (!batched) return append(ONE_SEQUENCE + PAGED_ROWS, params, { block_size });
  return append(SEQUENCES + PAGED_ROWS, params, { block_size, seqs }, SKIP_PADDING);
});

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
  let column = index % p.cols;
  if (row >= 0) { copy_x_to_cache(index / p.cols * p.x_step + column, u32(row) * p.cols + column); }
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
fn entry_at(token: u32, slot: u32) -> i32 { return load_selected(token * p.selected_step + slot); }`;

const CLOSED_ENTRIES = /* wgsl */ `
fn entry_at(token: u32, slot: u32) -> i32 {
  return select(-1, i32(slot), slot < u32(load_positions(token) + 1) / p.rate);
}`;

const INDEX_LIST = /* wgsl */ `
fn run(index: u32) {
  let token = index / (p.window + p.entries);
  let slot = index % (p.window + p.entries);
  let at = token * p.indices_step + slot;
  let ring = i32(p.ring);
  if (slot < p.window) {
    let position = load_positions(token) - i32(p.window) + 1 + i32(slot);
    store_indices(at, select(-1, position % ring, position >= 0));
  } else {
    let entry = entry_at(token, slot - p.window);
    store_indices(at, select(-1, ring + entry, entry >= 0));
  }
}`;

export const index_list = builtin<'index_list'>(({ tokens, window, ring, entries, rate, has_selected }) => ({
  code: (has_selected ? SELECTED_ENTRIES : CLOSED_ENTRIES) + INDEX_LIST,
  items: tokens * (window + entries),
  sizes: { window, ring, entries, rate },
}));
