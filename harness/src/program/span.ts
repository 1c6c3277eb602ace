/** What is allowed to a stage that comes from several ops: a span. */
import { errorSums, gainRadius } from '../bounds/gain.ts';
import { MARGIN, RUNS } from '../bounds/perturb.ts';
import { formatValue, radiusIn } from '../compare.ts';
import type { Expected } from '../expected.ts';
import { mapValues, type Tensor, valuesOf } from '../tensor.ts';
import { withGainWithin } from '../trial/rows.ts';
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

/** One code in 127. Below that, f16's share counts, which is not all noise: every token reads the same rounded values. */
const MIN_SCALE_LIMIT = 1 / 127;

/**
 * The factor that best fits an output to its values is 1 + Σ error·value / Σ value². Roundings to nearest have no bias
 * and differ from token to token, so the tokens' shares of that sum add as squares, and the runs give each one's
 * size. To second order noise does bias a result, by about its own square.
 */
function scaleLimit(value: Float64Array, runs: readonly Tensor[]): number {
  const size = errorSums(value, value)[2];
  const length = value.length / runs[0].shape[0];
  let [variance, noise] = [0, 0];
  for (const run of runs.map(valuesOf)) {
    for (let start = 0; start < value.length; start += length) {
      const [along, squares] = errorSums(run, value, start, start + length);
      variance += (along / size) ** 2 / runs.length;
      noise += squares / size / runs.length;
    }
  }
  // A few runs of a few tokens may all miss the direction of the values, which has at least its share of the noise.
  const deviation = Math.sqrt(Math.max(variance, noise / value.length));
  return Math.max(MIN_SCALE_LIMIT, MARGIN * deviation + noise);
}

/** For an engine that is known to have no bias: the stage fails if its scale is off. */
export function withScaleJudged({ center, runs }: Estimate, got: Tensor, span: SpanExpected): SpanExpected {
  if (runs === undefined || got.dtype === 'i32') return span;
  return withGainWithin(scaleLimit(valuesOf(center), runs), valuesOf(got), span);
}

/** With the gain that rounding allows, from the runs that draw a sign for each element. */
export function withGainRadius({ runs }: Estimate, span: SpanExpected): SpanExpected {
  if (runs === undefined) return span;
  return { ...span, gainRadius: () => gainRadius(span.value, runs.slice(0, RUNS / 2).map(valuesOf)) };
}
