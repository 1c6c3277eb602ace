import { builtin } from '../builtin.ts';
import type { Fragment } from '../glsl/natives.ts';
import { type Matrix, type Real, real, type Vector } from '../pass.ts';

function rowPeak(this: Fragment, x: Matrix, cols: number): number {
  let peak = -Infinity;
  for (let col = 0; col < cols; col++) {
    peak = Math.max(peak, x[this.thread.x][col]);
  }
  return peak;
}

function rowTotal(this: Fragment, x: Matrix, peaks: Vector, cols: number, scale: Real): number {
  const peak = peaks[this.thread.x];
  let total = 0;
  for (let col = 0; col < cols; col++) {
    total += this.decay(scale * (x[this.thread.x][col] - peak));
  }
  return total;
}

function share(this: Fragment, x: Matrix, peaks: Vector, totals: Vector, scale: Real): number {
  const row = this.thread.y;
  return this.decay(scale * (x[row][this.thread.x] - peaks[row])) / totals[row];
}

export const softmax = builtin<'softmax'>(({ x, y }, { rows, cols, scale }, plan) => {
  const peaks = plan.scratch('f32', [rows]);
  const totals = plan.scratch('f32', [rows]);
  plan.draw(peaks, rowPeak, x, cols);
  plan.draw(totals, rowTotal, x, peaks, cols, real(scale));
  plan.draw(y, share, x, peaks, totals, real(scale));
});
