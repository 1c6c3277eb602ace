/** What is allowed to a stage that comes from several ops: a span. */
import { formatValue, radiusIn } from '../compare.ts';
import type { Expected } from '../expected.ts';
import { mapValues, type Tensor, valuesOf } from '../tensor.ts';
import { type Estimate, f32Error, radiusOf, rootMeanSquare } from './estimate.ts';

export interface SpanExpected extends Expected {
  /** Below f32: the radius relative to the values. */
  readonly width?: number;
}

/** How far the worst error of an honest kernel stands above their root mean square, when there is no output to ask. */
const USUAL_PEAK = 3;

export function relativeError(got: Float64Array, value: Float64Array): number {
  const error = rootMeanSquare(got.map((element, i) => (element === value[i] ? 0 : element - value[i])));
  return error === 0 ? 0 : error / rootMeanSquare(value);
}

/**
 * A limit on the relative L2 error, as a radius: the worst error that an output with errors of this shape may have.
 * The worst ratio is then the relative L2 error over its limit. A last rounding to f16 or bf16 is not charged.
 */
function atF32(estimate: Estimate, got: Float64Array | undefined, dtype: Tensor['dtype']): Omit<SpanExpected, 'value'> {
  const value = valuesOf(estimate.center);
  const limit = f32Error(estimate);
  const errors = (got ?? value).map((element, i) =>
    Math.max(0, Math.abs(element - value[i]) - radiusIn(dtype, value[i], 0)),
  );
  const peak = errors.reduce((worst, error) => Math.max(worst, error), 0) / rootMeanSquare(errors);
  const radius = limit * rootMeanSquare(value) * (Number.isFinite(peak) ? peak : USUAL_PEAK);
  return {
    radius: new Float64Array(value.length).fill(radius),
    detail: got && `relative L2 error ${formatValue(relativeError(got, value), 2)}, allowed ${formatValue(limit, 2)}`,
  };
}

function belowF32(estimate: Estimate): Omit<SpanExpected, 'value'> {
  const radius = radiusOf(estimate);
  return { radius, width: rootMeanSquare(radius) / rootMeanSquare(valuesOf(estimate.center)) };
}

/** Of a stage that updates `before`, what the span leaves as it was must stay so, and sets no scale. */
export function expectedOfSpan(estimate: Estimate, got?: Tensor, before?: Tensor): SpanExpected {
  const value = valuesOf(estimate.center);
  if (estimate.center.dtype === 'i32') return { value };
  const old = before && valuesOf(before);
  const isKept = (index: number): boolean => old !== undefined && Object.is(old[index], value[index]);
  const fresh = (tensor: Tensor): Tensor => (old ? mapValues(tensor, (x, index) => (isKept(index) ? 0 : x)) : tensor);
  const { center, runs, f32Runs } = estimate;
  const changed = { ...estimate, center: fresh(center), runs: runs?.map(fresh), f32Runs: f32Runs?.map(fresh) };
  const span = runs ? belowF32(changed) : atF32(changed, got && valuesOf(fresh(got)), got?.dtype ?? 'f32');
  return { ...span, value, radius: span.radius?.map((radius, index) => (isKept(index) ? 0 : radius)) };
}
