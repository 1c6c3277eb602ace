import { builtin } from '../builtin.ts';
import type { Thread } from '../glsl/natives.ts';
import { type Matrix, type Real, real, type Vector } from '../pass.ts';
import { rowNorms } from '../shared/row-norms.ts';

function scaleRow(this: Thread, x: Matrix, norms: Vector, weight: Vector, hasWeight: boolean, offset: Real): number {
  const unit = x[this.thread.y][this.thread.x] / norms[this.thread.y];
  return hasWeight ? unit * (offset + weight[this.thread.x]) : unit;
}

export const rms_norm = builtin<'rms_norm'>(({ x, weight, y }, { cols, eps, weight_offset }, plan) => {
  plan.draw(y, scaleRow, x, rowNorms(plan, x, cols, eps), weight ?? x, weight !== undefined, real(weight_offset));
});
