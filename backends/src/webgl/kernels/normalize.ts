import { builtin } from '../builtin.ts';
import type { Fragment } from '../glsl/natives.ts';
import { type Matrix, type Real, real, type Vector } from '../pass.ts';
import type { Plan } from '../plan.ts';
import type { TextureView } from '../view.ts';

function rowNorm(this: Fragment, x: Matrix, cols: number, divisor: Real, eps: Real): number {
  let squares = 0;
  for (let col = 0; col < cols; col++) {
    const value = x[this.thread.x][col];
    squares += value * value;
  }
  return Math.sqrt(squares / divisor + eps);
}

/** √(Σx² / divisor + eps), for each row. */
function rowNorms(plan: Plan, x: TextureView, divisor: number, eps: number): TextureView {
  const [rows, cols] = x.shape;
  const norms = plan.scratch('f32', [rows]);
  plan.draw(norms, rowNorm, x, cols, real(divisor), real(eps));
  return norms;
}

function scaleRow(this: Fragment, x: Matrix, norms: Vector, weight: Vector, hasWeight: boolean, offset: Real): number {
  const unit = x[this.thread.y][this.thread.x] / norms[this.thread.y];
  return hasWeight ? unit * (offset + weight[this.thread.x]) : unit;
}

export const rms_norm = builtin<'rms_norm'>(({ x, weight, y }, { cols, eps, weight_offset }, plan) => {
  plan.draw(y, scaleRow, x, rowNorms(plan, x, cols, eps), weight ?? x, weight !== undefined, real(weight_offset));
});

function toUnitLength(this: Fragment, x: Matrix, norms: Vector, floor: Real): number {
  return x[this.thread.y][this.thread.x] / Math.max(norms[this.thread.y], floor);
}

export const l2_norm = builtin<'l2_norm'>(({ x, y }, { eps, eps_mode }, plan) => {
  const [inside, floor] = eps_mode === 'inside' ? [eps, 0] : [0, eps];
  plan.draw(y, toUnitLength, x, rowNorms(plan, x, 1, inside), real(floor));
});

function gateRow(this: Fragment, x: Matrix, norms: Vector, weight: Vector, gate: Matrix): number {
  const row = this.thread.y;
  const col = this.thread.x;
  return (x[row][col] / norms[row]) * weight[col] * this.silu(gate[row][col]);
}

export const gated_norm = builtin<'gated_norm'>(({ x, gate, weight, y }, { cols, eps }, plan) => {
  plan.draw(y, gateRow, x, rowNorms(plan, x, cols, eps), weight, gate);
});

function add(this: Fragment, x: Matrix, residual: Matrix): number {
  return x[this.thread.y][this.thread.x] + residual[this.thread.y][this.thread.x];
}

export const add_rms_norm = builtin<'add_rms_norm'>(({ x, residual, weight, sum, y }, { cols, eps }, plan) => {
  plan.draw(sum, add, x, residual);
  plan.draw(y, scaleRow, sum, rowNorms(plan, sum, cols, eps), weight, true, real(0));
});

function rowMean(this: Fragment, x: Matrix, cols: number, divisor: Real): number {
  let total = 0;
  for (let col = 0; col < cols; col++) {
    total += x[this.thread.x][col];
  }
  return total / divisor;
}

function center(this: Fragment, x: Matrix, means: Vector): number {
  return x[this.thread.y][this.thread.x] - means[this.thread.y];
}

function scaleAndShift(
  this: Fragment,
  x: Matrix,
  norms: Vector,
  weight: Vector,
  hasWeight: boolean,
  bias: Vector,
  hasBias: boolean,
): number {
  const unit = x[this.thread.y][this.thread.x] / norms[this.thread.y];
  const scaled = hasWeight ? unit * weight[this.thread.x] : unit;
  return hasBias ? scaled + bias[this.thread.x] : scaled;
}

export const layer_norm = builtin<'layer_norm'>(({ x, weight, bias, y }, params, plan) => {
  const { rows, cols, eps, has_weight, has_bias } = params;
  const means = plan.scratch('f32', [rows]);
  const centered = plan.scratch('f32', [rows, cols]);
  plan.draw(means, rowMean, x, cols, real(cols));
  plan.draw(centered, center, x, means);
  const norms = rowNorms(plan, centered, cols, eps);
  plan.draw(y, scaleAndShift, centered, norms, weight ?? norms, has_weight, bias ?? norms, has_bias);
});
