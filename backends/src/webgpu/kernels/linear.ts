import { isBlockQuant } from '@opdiff/harness/dtype';
import { builtin } from '../builtin.ts';
import { PIECE } from '../shader/quants.ts';
import { matmulPrecision, multiply } from '../shared/matmul.ts';
import { tallMatvec } from '../shared/matvec-tall.ts';
import { project } from '../shared/project.ts';
import { overSlabs, SLAB_ROWS } from '../shared/slabs.ts';

const PLAIN = { w_transposed: false, x_transposed: false };

export const matvec = builtin<'matvec'>((params, context) => tallMatvec(params, context) ?? project(params, context));

export const matmul = builtin<'matmul'>(multiply, matmulPrecision);

export const scaled_matmul = builtin<'scaled_matmul'>((params, context) => multiply({ ...PLAIN, ...params }, context));

export const grouped_matmul = builtin<'grouped_matmul'>(project);

export const expert_matmul = builtin<'expert_matmul'>(project);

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

const EMBEDDING = /* wgsl */ `${SLAB_ROWS}

fn run(item: u32) {
  let token = item / p.parts;
  let row = u32(load_ids(token));
  if (in_slab(row)) { copy_part(slab_start(row), item % p.parts, token * p.y_step); }
}`;

export const embedding = builtin<'embedding'>(({ tokens, cols, w_type }, context) => {
  const [part, parts] = isBlockQuant(w_type) ? [PACKED_PART, cols / PIECE] : [FLOAT_PART, cols];
  return overSlabs({ code: part + EMBEDDING, items: tokens * parts, sizes: { parts } }, context);
});

const WEIGHTED_SUM = /* wgsl */ `
fn run(index: u32) {
  let token = index / p.cols;
  let column = index % p.cols;
  var sum = 0.0;
  for (var term = 0u; term < p.terms; term++) {
    sum += load_weights(token * p.weights_step + term) * load_x((token * p.terms + term) * p.x_step + column);
  }
  store_y(token * p.y_step + column, sum);
}`;

export const weighted_sum = builtin<'weighted_sum'>(({ tokens, terms, cols }) => ({
  code: WEIGHTED_SUM,
  items: tokens * cols,
  sizes: { terms, cols },
}));

const HYPER_MIX = /* wgsl */ `
fn run(index: u32) {
  let column = index % p.cols;
  let row = index / p.cols;
  let token = row / p.streams;
  let stream = row % p.streams;
  var sum = load_post(token * p.post_step + stream) * load_branch(token * p.branch_step + column);
  for (var source = token * p.streams; source < (token + 1) * p.streams; source++) {
    sum += load_mix(source * p.mix_step + stream) * load_x(source * p.x_step + column);
  }
  store_y(row * p.y_step + column, sum);
}`;

export const hyper_mix = builtin<'hyper_mix'>(({ tokens, streams, cols }) => ({
  code: HYPER_MIX,
  items: tokens * streams * cols,
  sizes: { streams, cols },
}));
