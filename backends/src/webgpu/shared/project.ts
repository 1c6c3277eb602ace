import { isQuant } from '@opdiff/harness/dtype';
import type { Dispatch, PlanContext } from '../builtin.ts';
import { PIECE } from '../shader/quants.ts';
import { overSlabs, SLAB_ROWS } from './slabs.ts';

/** A team takes four rows at once, so that each load of x serves four of them. */
const ROWS = 4;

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

const PACKED_SUMS = /* wgsl */ `
fn sixteen_inputs(x_start: u32, column: u32) -> mat4x4f {
  return mat4x4f(
    quad_x(x_start, column, p.cols),
    quad_x(x_start, column + 4, p.cols),
    quad_x(x_start, column + 8, p.cols),
    quad_x(x_start, column + 12, p.cols),
  );
}

fn run_product(weights: Run, x: mat4x4f) -> f32 {
  let products = levels_of(weights.codes.x, weights.zero) * x[0] + levels_of(weights.codes.y, weights.zero) * x[1]
    + levels_of(weights.codes.z, weights.zero) * x[2] + levels_of(weights.codes.w, weights.zero) * x[3];
  return weights.scale * dot(products, vec4f(1)) + weights.offset * dot(x[0] + x[1] + x[2] + x[3], vec4f(1));
}

fn lane_sums(starts: vec4u, x_start: u32) -> vec4f {
  var sums = vec4f();
  for (var piece = lane; piece < p.cols / ${PIECE}; piece += LANES) {
    let columns = piece_columns(piece);
    let first = sixteen_inputs(x_start, columns.x);
    let second = sixteen_inputs(x_start, columns.y);
    for (var row = 0; row < ${ROWS}; row++) {
      let weights = decode_piece(starts[row], piece);
      sums[row] += run_product(weights.first, first) + run_product(weights.second, second);
    }
  }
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
    sums = team_sum4(lane_sums(starts, input_of(vector) * p.x_step));
  }
  for (var row = lane; row < min(${ROWS}, p.rows - first); row += LANES) {
    if (matrix < 0 || in_slab(top + row)) { store_y(vector * p.y_step + first + row, sums[row]); }
  }
}`;

const BY_GROUP = /* wgsl */ `
fn matrix_of(vector: u32) -> i32 { return i32(vector % p.groups); }

fn input_of(vector: u32) -> u32 { return vector; }`;

interface Projection {
  /** The rows of `y`. */
  readonly vectors: number;
  readonly rows: number;
  readonly cols: number;
  /** WGSL that defines, for a row of `y`, `matrix_of` (−1 for zeros) and `input_of`, a row of `x`. */
  readonly routing: string;
  /** What `routing` reads of `p`. */
  readonly sizes: Readonly<Record<string, number>>;
}

/** Each row of `y` is one of the matrices in `w` times a row of `x`. */
export function project({ vectors, rows, cols, routing, sizes }: Projection, context: PlanContext): Dispatch[] {
  const code = routing + (isQuant(context.views.w.dtype) ? PACKED_SUMS : FLOAT_SUMS) + RUN;
  const items = vectors * Math.ceil(rows / ROWS);
  return overSlabs({ code, items, lanes: 32, sizes: { vectors, rows, cols, ...sizes } }, context);
}

/** `matvec`, `matmul` and `grouped_matmul` differ only in their sizes, so they share their pipelines. */
export function projectGroups(
  { tokens, groups, rows, cols }: Readonly<Record<'tokens' | 'groups' | 'rows' | 'cols', number>>,
  context: PlanContext,
): Dispatch[] {
  return project({ vectors: tokens * groups, rows, cols, routing: BY_GROUP, sizes: { groups } }, context);
}
