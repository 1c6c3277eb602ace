import { isBlockQuant } from '@opdiff/harness/dtype';
import { inputSteps, outputSteps, type ProductParams, productOf } from '../../product.ts';
import type { Dispatch, PlanContext } from '../builtin.ts';
import { stepOf } from '../shader/assemble.ts';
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

/** An item is four rows of one product. */
const PLACES = /* wgsl */ `${SLAB_ROWS}

// The token, and its slot.
fn place_of(item: u32) -> vec2u { return vec2u(item % p.vectors / p.slots, item % p.slots); }

// The expert or the group. −1 gives zeros.
fn owner_of(place: vec2u) -> i32 {
  if (p.routed != 0) { return load_ids(place.x * p.ids_step + place.y); }
  return i32(place.y);
}

fn x_start_of(place: vec2u) -> u32 { return place.x * p.x_token + place.y * p.x_slot; }

fn y_start_of(place: vec2u) -> u32 { return place.x * p.y_token + place.y * p.y_slot; }

// As the quad of an operand, for columns that lie apart.
fn gather_x(start: u32, column: u32, columns: u32) -> vec4f {
  let wanted = column + vec4u(0, 1, 2, 3);
  let at = start + min(wanted, vec4u(columns - 1)) * p.x_column;
  return select(vec4f(), vec4f(load_x(at.x), load_x(at.y), load_x(at.z), load_x(at.w)), wanted < vec4u(columns));
}`;

const NO_BIAS = /* wgsl */ `
fn biased(sum: f32, owner: i32, row: u32) -> f32 { return sum; }`;

const BIAS = /* wgsl */ `
fn biased(sum: f32, owner: i32, row: u32) -> f32 {
  if (owner < 0) { return sum; }
  return sum + load_bias(u32(owner) * p.bias_step + row);
}`;

const RUN = /* wgsl */ `
fn run(item: u32) {
  let place = place_of(item);
  let first = item / p.vectors * ${ROWS};
  let owner = owner_of(place);
  let top = u32(owner) / p.sharers * p.rows + first;
  var sums = vec4f();
  if (owner >= 0) {
    if (top + ${ROWS} <= p.slab_first || top >= p.slab_first + p.slab_rows) { return; }
    let starts = vec4u(slab_start(top), slab_start(top + 1), slab_start(top + 2), slab_start(top + 3));
    sums = team_sum4(lane_sums(starts, x_start_of(place)));
  }
  for (var row = lane; row < min(${ROWS}, p.rows - first); row += LANES) {
    if (owner < 0 || in_slab(top + row)) { store_y(y_start_of(place) + first + row, biased(sums[row], owner, first + row)); }
  }
}`;

/** The stored rows of a transposed `w` are its columns, so a sum may go on from slab to slab, through `scratch`. */
const RUN_TRANSPOSED = /* wgsl */ `
fn run(item: u32) {
  let place = place_of(item);
  let first = item / p.vectors * ${ROWS};
  let owner = owner_of(place);
  var sums = vec4f();
  if (p.slab_first > 0) { sums = scratch[item]; }
  if (owner >= 0) {
    let top = u32(owner) / p.sharers * p.cols;
    let end = min(top + p.cols, p.slab_first + p.slab_rows);
    for (var row = max(top, p.slab_first); row < end; row += 4) {
      let four = min(row + vec4u(0, 1, 2, 3), vec4u(end - 1));
      sums += mat4x4f(
        quad_w(slab_start(four.x), first, p.rows),
        quad_w(slab_start(four.y), first, p.rows),
        quad_w(slab_start(four.z), first, p.rows),
        quad_w(slab_start(four.w), first, p.rows),
      ) * gather_x(x_start_of(place), row - top, end - top);
    }
  }
  if (p.is_last == 0) {
    scratch[item] = sums;
    return;
  }
  for (var row = 0u; row < min(${ROWS}, p.rows - first); row++) {
    store_y(y_start_of(place) + first + row, biased(sums[row], owner, first + row));
  }
}`;

function laneSums({ x_transposed }: ProductParams, { views, teamwork }: PlanContext): string {
  const packed = teamwork === 'solo' ? COMPACT_PACKED_SUMS : PACKED_SUMS;
  const sums = isBlockQuant(views.w.dtype) ? packed : FLOAT_SUMS;
  return x_transposed ? sums.replaceAll('quad_x(', 'gather_x(') : sums;
}

/** Each row of `y` is one of the matrices in `w` times a row of `x`. All such ops share their pipelines. */
export function project(params: ProductParams, context: PlanContext): Dispatch[] {
  const product = productOf(params);
  const { tokens, slots, sharers, rows, cols, has_bias, w_transposed } = product;
  const { ids, ...views } = context.views;
  const [from, to] = [inputSteps(product, stepOf(views.x)), outputSteps(product, stepOf(views.y))];
  const steps = { x_token: from.token, x_slot: from.slot, x_column: from.column, y_token: to.token, y_slot: to.slot };
  const items = tokens * slots * Math.ceil(rows / ROWS);
  const dispatch: Dispatch = {
    code: PLACES + (has_bias ? BIAS : NO_BIAS) + (w_transposed ? RUN_TRANSPOSED : laneSums(params, context) + RUN),
    items,
    sizes: { vectors: tokens * slots, slots, sharers, rows, cols, routed: ids !== undefined, ...steps },
    // The binding must be filled even where it is never read.
    views: { ...views, ids: ids ?? { buffer: views.x.buffer, offset: views.x.offset, dtype: 'i32', shape: [1] } },
  };
  const slabs = overSlabs(dispatch, context);
  const isWhole = slabs.length === 1;
  return slabs.map((slab, index) =>
    w_transposed
      ? { ...slab, sizes: { ...slab.sizes, is_last: index === slabs.length - 1 }, scratch: isWhole ? 1 : items }
      : { ...slab, lanes: cols >= LONG_ROW ? 64 : 32, storesOnce: isWhole },
  );
}
