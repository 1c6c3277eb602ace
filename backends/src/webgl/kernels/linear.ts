import { productOf } from '../../product.ts';
import { builtin } from '../builtin.ts';
import type { Fragment } from '../glsl/natives.ts';
import type { Cube, Matrix, Vector } from '../pass.ts';
import { broadcast, type TextureView, threeAxes, withAxis } from '../view.ts';

function dot(
  this: Fragment,
  w: Cube,
  x: Cube,
  ids: Matrix,
  routed: boolean,
  sharers: number,
  cols: number,
  swapped: boolean,
): number {
  const token = swapped ? this.thread.y : this.thread.z;
  const slot = swapped ? this.thread.z : this.thread.y;
  const matrix = routed ? ids[token][slot] : this.div(slot, sharers);
  if (matrix < 0) return 0;
  let sum = 0;
  for (let col = 0; col < cols; col++) {
    sum += w[matrix][this.thread.x][col] * x[token][slot][col];
  }
  return sum;
}

function addBias(this: Fragment, sums: Cube, bias: Matrix, ids: Matrix, routed: boolean, swapped: boolean): number {
  const slot = swapped ? this.thread.z : this.thread.y;
  const owner = routed ? ids[this.thread.z][slot] : slot;
  return owner < 0 ? 0 : sums[this.thread.z][this.thread.y][this.thread.x] + bias[owner][this.thread.x];
}

function permuted(view: TextureView, order: readonly number[]): TextureView {
  return { ...view, shape: order.map((axis) => view.shape[axis]), strides: order.map((axis) => view.strides[axis]) };
}

/** Every matrix product is this one kernel, since each weight type costs a compile. */
const product = builtin<'expert_matmul'>(({ w, x, ids, bias, y }, params, plan) => {
  const { tokens, slots, sharers, cols, w_transposed, x_transposed, group_major } = productOf(params);
  const hasSlots = y.shape.length === 3;
  const output = hasSlots ? y : withAxis(y, y.shape.length - 1);
  const matrices = w_transposed ? permuted(threeAxes(w), [0, 2, 1]) : w;
  // An x without slots reads as group-major, with one group.
  const byToken = hasSlots && !group_major ? [0, 1, 2] : [1, 0, 2];
  const input = broadcast(permuted(threeAxes(x), x_transposed ? [2, 0, 1] : byToken), [tokens, slots, cols]);
  const routed = ids !== undefined;
  const list = routed ? ids : { ...x, dtype: 'i32' as const };
  const sums = bias ? plan.scratch('f32', output.shape) : output;
  plan.draw(sums, dot, matrices, input, list, routed, sharers, cols, group_major);
  if (bias) plan.draw(output, addBias, sums, bias, list, routed, group_major);
});

export const matvec = product;
export const matmul = product;
export const scaled_matmul = product;
export const grouped_matmul = product;
export const expert_matmul = product;

function lookUp(this: Fragment, w: Matrix, ids: Vector): number {
  const row = ids[this.thread.y];
  return row < 0 ? 0 : w[row][this.thread.x];
}

export const embedding = builtin<'embedding'>(({ w, ids, y }, _params, plan) => plan.draw(y, lookUp, w, ids));

function sumTerms(this: Fragment, x: Cube, weights: Matrix, terms: number): number {
  const token = this.thread.y;
  let sum = 0;
  for (let term = 0; term < terms; term++) {
    sum += weights[token][term] * x[token][term][this.thread.x];
  }
  return sum;
}

export const weighted_sum = builtin<'weighted_sum'>(({ x, weights, y }, { terms }, plan) => {
  plan.draw(y, sumTerms, x, weights, terms);
});

function mixStreams(this: Fragment, x: Cube, branch: Matrix, post: Matrix, mix: Cube, streams: number): number {
  const token = this.thread.z;
  const to = this.thread.y;
  const col = this.thread.x;
  let sum = post[token][to] * branch[token][col];
  for (let from = 0; from < streams; from++) {
    sum += mix[token][from][to] * x[token][from][col];
  }
  return sum;
}

export const hyper_mix = builtin<'hyper_mix'>(({ x, branch, post, mix, y }, { streams }, plan) => {
  plan.draw(y, mixStreams, x, branch, post, mix, streams);
});
