import { builtin } from '../builtin.ts';
import type { Fragment } from '../glsl/natives.ts';
import { type Cube, type Matrix, type Real, real, type Vector } from '../pass.ts';

/** gpu.js writes −∞ as the lowest finite f32. So the peak of a wholly hidden row is finite, and its weights are 0. */
function rowPeak(this: Fragment, x: Matrix, sinks: Vector, hasSinks: boolean, cols: number): number {
  let peak = hasSinks ? sinks[this.thread.x] : -Infinity;
  for (let col = 0; col < cols; col++) {
    peak = Math.max(peak, x[this.thread.x][col]);
  }
  return peak;
}

function rowTotal(
  this: Fragment,
  x: Matrix,
  sinks: Vector,
  hasSinks: boolean,
  peaks: Vector,
  cols: number,
  scale: Real,
): number {
  const peak = peaks[this.thread.x];
  let total = hasSinks ? this.decay(sinks[this.thread.x] - peak) : 0;
  for (let col = 0; col < cols; col++) {
    total += this.decay(scale * (x[this.thread.x][col] - peak));
  }
  return total;
}

function share(this: Fragment, x: Matrix, peaks: Vector, totals: Vector, scale: Real): number {
  const row = this.thread.y;
  const total = totals[row];
  return total > 0 ? this.decay(scale * (x[row][this.thread.x] - peaks[row])) / total : 0;
}

function score(this: Fragment, x: Matrix, mask: Matrix, hasMask: boolean, scale: Real): number {
  const scaled = scale * x[this.thread.y][this.thread.x];
  return hasMask ? scaled + mask[this.thread.y][this.thread.x] : scaled;
}

export const softmax = builtin<'softmax'>(({ x, mask, sinks, y }, { rows, cols, scale, has_mask, has_sinks }, plan) => {
  // A mask and a sink come after the scale. Without them it can wait until the peak is taken off.
  const scalesFirst = has_mask || has_sinks;
  const scores = scalesFirst ? plan.scratch('f32', [rows, cols]) : x;
  if (scalesFirst) plan.draw(scores, score, x, mask ?? x, has_mask, real(scale));
  const lateScale = real(scalesFirst ? 1 : scale);
  const peaks = plan.scratch('f32', [rows]);
  const totals = plan.scratch('f32', [rows]);
  plan.draw(peaks, rowPeak, scores, sinks ?? x, has_sinks, cols);
  plan.draw(totals, rowTotal, scores, sinks ?? x, has_sinks, peaks, cols, lateScale);
  plan.draw(y, share, scores, peaks, totals, lateScale);
});

/** It is −∞ where all parts are empty. */
function partPeak(this: Fragment, lse: Cube, parts: number): number {
  let peak = lse[0][this.thread.y][this.thread.x];
  for (let part = 1; part < parts; part++) {
    peak = Math.max(peak, lse[part][this.thread.y][this.thread.x]);
  }
  return peak;
}

/** `unit` is the natural logarithm of the base. */
function partWeight(this: Fragment, lse: Cube, peaks: Matrix, unit: Real): number {
  const peak = Math.max(peaks[this.thread.y][this.thread.x], -Infinity);
  return this.decay(unit * (lse[this.thread.z][this.thread.y][this.thread.x] - peak));
}

function weightedMean(this: Fragment, values: Cube, weights: Cube, parts: number, tokens: number): number {
  const token = this.thread.z;
  const head = this.thread.y;
  let total = 0;
  let sum = 0;
  for (let part = 0; part < parts; part++) {
    const weight = weights[part][token][head];
    if (weight === 0) continue;
    total += weight;
    sum += weight * values[part * tokens + token][head][this.thread.x];
  }
  return total > 0 ? sum / total : 0;
}

function logSumExp(this: Fragment, weights: Cube, peaks: Matrix, parts: number, unit: Real): number {
  let total = 0;
  for (let part = 0; part < parts; part++) {
    total += weights[part][this.thread.y][this.thread.x];
  }
  return peaks[this.thread.y][this.thread.x] + Math.log(Math.max(total, 1)) / unit;
}

export const merge_attention = builtin<'merge_attention'>(({ part_y, part_lse, y, lse }, params, plan) => {
  const { parts, tokens, heads, lse_base } = params;
  const unit = real(lse_base === 'e' ? 1 : Math.LN2);
  const peaks = plan.scratch('f32', [tokens, heads]);
  const weights = plan.scratch('f32', [parts, tokens, heads]);
  plan.draw(peaks, partPeak, part_lse, parts);
  plan.draw(weights, partWeight, part_lse, peaks, unit);
  plan.draw(y, weightedMean, part_y, weights, parts, tokens);
  if (lse !== undefined) plan.draw(lse, logSumExp, weights, peaks, parts, unit);
});
