import { writeBlocks } from '../blocks.ts';
import { builtin } from '../builtin.ts';
import type { Fragment } from '../glsl/natives.ts';
import { type Matrix, type Real, real } from '../pass.ts';
import { withAxis } from '../view.ts';

function ownRow(this: Fragment): number {
  return this.thread.x;
}

/** A strip is the part of a group that lies in one row. */
function stripPeak(this: Fragment, x: Matrix, cols: number, width: number): number {
  const first = this.thread.x * width;
  let peak = 0;
  for (let col = first; col < first + width && col < cols; col++) {
    peak = Math.max(peak, Math.abs(x[this.thread.y][col]));
  }
  return peak;
}

function groupScale(this: Fragment, peaks: Matrix, rows: number, height: number, least: Real, top: Real): number {
  const first = this.thread.y * height;
  let peak = 0;
  for (let row = first; row < first + height && row < rows; row++) {
    peak = Math.max(peak, peaks[row][this.thread.x]);
  }
  return Math.max(peak, least) / top;
}

function inSteps(this: Fragment, x: Matrix, scales: Matrix, height: number, width: number): number {
  return x[this.thread.y][this.thread.x] / scales[this.div(this.thread.y, height)][this.div(this.thread.x, width)];
}

export const quantize = builtin<'quantize'>(({ x, y, y_scale }, params, plan) => {
  const { rows, cols, to_type, scaling, group_size, amax_floor } = params;
  if (y_scale === undefined) {
    const slots = plan.scratch('i32', [rows]);
    plan.draw(slots, ownRow);
    writeBlocks(plan, withAxis(y, 1), withAxis(x, 1), slots);
    return;
  }
  const height = { row: 1, tensor: rows, group: 1, block: group_size }[scaling];
  const width = scaling === 'group' || scaling === 'block' ? group_size : cols;
  const peaks = plan.scratch('f32', [rows, Math.ceil(cols / width)]);
  plan.draw(peaks, stripPeak, x, cols, width);
  plan.draw(y_scale, groupScale, peaks, rows, height, real(amax_floor), real(to_type === 'fp8_e4m3' ? 448 : 57_344));
  plan.draw(y, inSteps, x, y_scale, height, width);
});
