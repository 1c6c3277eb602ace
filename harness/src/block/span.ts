import type { Bounded } from '../expected.ts';
import { type Estimate, radiusOf, rootMeanSquare, SPAN_TOLERANCE } from '../program/estimate.ts';
import { mapValues, type Tensor, valuesOf } from '../tensor.ts';

/** The radius of a stage that comes from several ops. */
export interface Span extends Bounded {
  /** At f32: the relative L2 error of what the kernel gave. */
  readonly relativeError?: number;
}

/** How far the worst error of an honest kernel stands above their root mean square, when there is no output to ask. */
const USUAL_PEAK = 3;

/**
 * A limit on the relative L2 error, as a radius: the worst error that an output with errors of this shape may have.
 * The worst ratio is then the relative L2 error over its limit.
 */
function radiusAtF32(value: Float64Array, errors: Float64Array | undefined): Omit<Span, 'value'> {
  const size = rootMeanSquare(value);
  const error = errors && rootMeanSquare(errors);
  const peak = errors && error ? errors.reduce((most, miss) => Math.max(most, miss), 0) / error : Number.NaN;
  const radius = SPAN_TOLERANCE * size * (Number.isFinite(peak) ? peak : USUAL_PEAK);
  return { radius: new Float64Array(value.length).fill(radius), relativeError: error && error / size };
}

/** Of an operand that is updated, what the block leaves as it was `before` must stay so, and sets no scale. */
export function spanOf(estimate: Estimate, got: Tensor | undefined, before: Tensor | undefined): Span {
  const value = valuesOf(estimate.center);
  const old = before && valuesOf(before);
  const kept = (index: number): boolean => old !== undefined && Object.is(old[index], value[index]);
  const fresh = (tensor: Tensor): Tensor => mapValues(tensor, (element, index) => (kept(index) ? 0 : element));
  const center = fresh(estimate.center);
  const errors = got && valuesOf(fresh(mapValues(got, (element, index) => Math.abs(element - value[index]))));
  const span = estimate.variants
    ? { radius: radiusOf({ ...estimate, center, variants: estimate.variants.map(fresh) }) }
    : radiusAtF32(valuesOf(center), errors);
  return { ...span, value, radius: span.radius.map((radius, index) => (kept(index) ? 0 : radius)) };
}
