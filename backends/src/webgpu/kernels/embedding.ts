import { isQuant } from '@opdiff/harness/dtype';
import { builtin } from '../builtin.ts';
import { PIECE } from '../shader/quants.ts';
import { overSlabs, SLAB_ROWS } from '../shared/slabs.ts';

const FLOAT_PART = /* wgsl */ `
fn copy_part(row_start: u32, column: u32, y_start: u32) {
  copy_w_to_y(row_start + column, y_start + column);
}`;

const PACKED_PART = /* wgsl */ `
fn store_run(weights: Run, start: u32) {
  for (var index = 0u; index < 16; index++) {
    let level = levels_of(weights.codes[index / 4], weights.zero)[index % 4];
    store_y(start + index, weights.scale * level + weights.offset);
  }
}

fn copy_part(row_start: u32, piece: u32, y_start: u32) {
  let weights = decode_piece(row_start, piece);
  let columns = piece_columns(piece);
  store_run(weights.first, y_start + columns.x);
  store_run(weights.second, y_start + columns.y);
}`;

const RUN = /* wgsl */ `${SLAB_ROWS}

fn run(item: u32) {
  let token = item / p.parts;
  let row = u32(load_ids(token));
  if (in_slab(row)) { copy_part(slab_start(row), item % p.parts, token * p.y_step); }
}`;

export const embedding = builtin<'embedding'>(({ tokens, cols, w_type }, context) => {
  const [part, parts] = isQuant(w_type) ? [PACKED_PART, cols / PIECE] : [FLOAT_PART, cols];
  return overSlabs({ code: part + RUN, items: tokens * parts, sizes: { parts } }, context);
});
