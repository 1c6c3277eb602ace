import { isQuant } from '@opdiff/harness/dtype';
import type { Dispatch, PlanContext } from '../builtin.ts';
import { PIECE } from '../shader/quants.ts';
import { overSlabs, SLAB_ROWS } from './slabs.ts';

/** A team takes four rows at once, so that each load of x serves four of them. */
const ROWS = 4;
/** From here on, 64 lanes each have at least a piece to decode. */
const LONG_ROW = 64 * PIECE;

const FLOAT_SUMS = /* wgsl */ `
fn lane_sums(starts: vec4u, x_start: u32) -> vec4f {
  var sums = vec4f();
  for (var column = 4 * lane; column < p.cols; column += 4 * LANES) {
    sums += quad_x(x_start, column, p.cols) * mat4x4f(
      quad_w(starts.x, column, p.cols),
      quad_w(starts.y, column, p.cols),
      quad_w(starts.z, column, p.cols),
      quad_w(starts.w, column, p.cols),
    );
  }
  return sums;
}`;

export const PIECE_PRODUCT = /* wgsl */ `
fn sixteen_inputs(x_start: u32, column: u32) -> mat4x4f {
  return mat4x4f(
    quad_x(x_start, column, p.cols),
    quad_x(x_start, column + 4, p.cols),
    quad_x(x_start, column + 8, p.cols),
    quad_x(x_start, column + 12, p.cols),
  );
}

fn add_products(sum: f32, codes: u32, zero: f32, x: vec4f) -> f32 {
  let levels = fast_levels_of(codes, zero);
  return fma(levels.w, x.w, fma(levels.z, x.z, fma(levels.y, x.y, fma(levels.x, x.x, sum))));
}

fn run_product(weights: Run, x: mat4x4f) -> f32 {
  var sum = add_products(0, weights.codes.x, weights.zero, x[0]);
  sum = add_products(sum, weights.codes.y, weights.zero, x[1]);
  sum = add_products(sum, weights.codes.z, weights.zero, x[2]);
  sum = add_products(sum, weights.codes.w, weights.zero, x[3]);
  // A format has a zero or an offset, never both. Saying so lets the compiler drop the unused term.
  let offsets = select(weights.offset * dot(x[0] + x[1] + x[2] + x[3], vec4f(1)), 0, weights.zero != 0);
  return weights.scale * sum + offsets;
}

fn piece_product(weights: Piece, first: mat4x4f, second: mat4x4f) -> f32 {
  return run_product(weights.first, first) + run_product(weights.second, second);
}`;

const PACKED_SUMS = /* wgsl */ `${PIECE_PRODUCT}

fn lane_sums(starts: vec4u, x_start: u32) -> vec4f {
  var sums = vec4f();
  for (var piece = lane; piece < p.cols / ${PIECE}; piece += LANES) {
    let columns = piece_columns(piece);
    let first = sixteen_inputs(x_start, columns.x);
    let second = sixteen_inputs(x_start, columns.y);
    let a = decode_piece(starts.x, piece);
    let b = decode_piece(starts.y, piece);
    let c = decode_piece(starts.z, piece);
    let d = decode_piece(starts.w, piece);
    sums += vec4f(
      piece_product(a, first, second),
      piece_product(b, first, second),
      piece_product(c, first, second),
      piece_product(d, first, second),
    );
  }
  return sums;
}`;

/** The same sums in far less code, for software drivers, whose time goes into compiling. */
const COMPACT_PACKED_SUMS = /* wgsl */ `
fn row_product(row_start: u32, x_start: u32) -> f32 {
  var sums = vec4f();
  for (var piece = 0u; piece < p.cols / ${PIECE}; piece++) {
    var weights = decode_piece(row_start, piece);
    var columns = piece_columns(piece);
    for (var half = 0; half < 2; half++) {
      var codes = weights.first.codes;
      for (var column = columns.x; column < columns.x + 16; column += 4) {
        let values = weights.first.scale * levels_of(codes.x, weights.first.zero) + weights.first.offset;
        sums += values * quad_x(x_start, column, p.cols);
        codes = codes.yzwx;
      }
      weights.first = weights.second;
      columns = columns.yx;
    }
  }
  return dot(sums, vec4f(1));
}

fn lane_sums(starts: vec4u, x_start: u32) -> vec4f {
  var sums = vec4f();
  for (var row = 0; row < ${ROWS}; row++) { sums[row] = row_product(starts[row], x_start); }
  return sums;
}`;

const RUN = /* wgsl */ `${SLAB_ROWS}

fn run(item: u32) {
  let vector = item % p.vectors;
  let first = item / p.vectors * ${ROWS};
  let matrix = matrix_of(vector);
  let top = u32(matrix) * p.rows + first;
  var sums = vec4f();
  if (matrix >= 0) {
    if (top + ${ROWS} <= p.slab_first || top >= p.slab_first + p.slab_rows) { return; }
    let starts = vec4u(slab_start(top), slab_start(top + 1), slab_start(top + 2), slab_start(top + 3));
    sums = team_sum4(lane_sums(starts, vector / p.sharers * p.x_step));
  }
  for (var row = lane; row < min(${ROWS}, p.rows - first); row += LANES) {
    if (matrix < 0 || in_slab(top + row)) { store_y(vector * p.y_step + first + row, sums[row]); }
  }
}`;

const ROUTING = /* wgsl */ `
// For a row of y. −1 gives zeros.
fn matrix_of(vector: u32) -> i32 {
  if (p.groups == 0) { return load_ids(vector); }
  return i32(vector % p.groups);
}`;

interface Projection {
  /** The rows of `y`. */
  readonly vectors: number;
  readonly rows: number;
  readonly cols: number;
  /** Rows of `y` take this many matrices in turn, unless the operand `ids` names one for each. Default: 1. */
  readonly groups?: number;
  /** This many neighbouring rows of `y` have the same row of `x`. Default: 1. */
  readonly sharers?: number;
}

/** Each row of `y` is one of the matrices in `w` times a row of `x`. All such ops share their pipelines. */
export function project(
  { vectors, rows, cols, groups = 1, sharers = 1 }: Projection,
  context: PlanContext,
): Dispatch[] {
  const { w, x, y, ids } = context.views;
  const packed = context.teamwork === 'solo' ? COMPACT_PACKED_SUMS : PACKED_SUMS;
  const dispatch: Dispatch = {
    code: ROUTING + (isQuant(w.dtype) ? packed : FLOAT_SUMS) + RUN,
    items: vectors * Math.ceil(rows / ROWS),
    lanes: cols >= LONG_ROW ? 64 : 32,
    sizes: { vectors, rows, cols, sharers, groups: ids ? 0 : groups },
    // The binding must be filled even where it is never read.
    views: { w, x, y, ids: ids ?? { buffer: x.buffer, offset: x.offset, dtype: 'i32', shape: [1] } },
  };
  const slabs = overSlabs(dispatch, context);
  return slabs.map((slab) => ({ ...slab, storesOnce: slabs.length === 1 }));
}
