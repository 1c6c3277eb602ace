import { elementName, formatValue, judgeValues, radiusIn, rejectsZeros } from '../compare.ts';
import { type Tensor, valuesOf } from '../tensor.ts';
import { type Estimate, radiusOf, rootMeanSquare, SPAN_TOLERANCE } from './estimate.ts';

export interface TensorVerdict {
  /** `skip`: nothing can be said, because zeros would pass or the inputs are not finite. */
  readonly status: 'pass' | 'fail' | 'skip';
  readonly reason?: string;
  /** Error / radius. */
  readonly ratio?: number;
  /** The relative L2 error. */
  readonly error?: number;
  /** The radius relative to the values, where it comes from perturbed runs. */
  readonly width?: number;
}

export const TOO_WIDE = 'at this precision the radius is so wide that zeros would pass';

export function relativeError(got: Float64Array, value: Float64Array): number {
  const error = rootMeanSquare(got.map((element, i) => (element === value[i] ? 0 : element - value[i])));
  return error === 0 ? 0 : error / rootMeanSquare(value);
}

function worstElement(name: string, got: Tensor, value: Float64Array, index: number): string {
  const values = `got ${formatValue(valuesOf(got)[index], 6)}, expected ${formatValue(value[index], 6)}`;
  return `${elementName(name, index, got.shape)}: ${values}`;
}

function judgeAtF32(name: string, got: Tensor, value: Float64Array): TensorVerdict {
  const values = valuesOf(got);
  // A stage that is stored in f16 or bf16 is not charged for that last rounding.
  const excess = values.map((element, i) =>
    element === value[i] ? 0 : Math.max(0, Math.abs(element - value[i]) - radiusIn(got.dtype, value[i], 0)),
  );
  const size = rootMeanSquare(excess);
  const ratio = size === 0 ? 0 : size / rootMeanSquare(value) / SPAN_TOLERANCE;
  const error = relativeError(values, value);
  if (ratio <= 1) return { status: 'pass', ratio, error };
  const worst = excess.reduce((best, miss, i) => (miss > excess[best] || Number.isNaN(miss) ? i : best), 0);
  const total = `relative L2 error ${formatValue(error, 2)}, allowed ${formatValue(SPAN_TOLERANCE)}`;
  return { status: 'fail', ratio, error, reason: `${total}; ${worstElement(name, got, value, worst)}` };
}

function judgeByRadius(name: string, got: Tensor, value: Float64Array, radius: Float64Array): TensorVerdict {
  const values = valuesOf(got);
  const { ratio, worst } = judgeValues(got.dtype, values, { value, radius });
  const figures = { ratio, error: relativeError(values, value), width: rootMeanSquare(radius) / rootMeanSquare(value) };
  if (ratio > 1) {
    const reason = `${worstElement(name, got, value, worst)}, allowed ±${formatValue(radius[worst], 2)}`;
    return { status: 'fail', ...figures, reason };
  }
  if (rejectsZeros(got.dtype, { value, radius }) === false) return { status: 'skip', ...figures, reason: TOO_WIDE };
  return { status: 'pass', ...figures };
}

/** Judges floats that come from several ops: by relative L2 at f32, and else by the spread of the perturbed runs. */
export function judgeSpan(name: string, got: Tensor, estimate: Estimate): TensorVerdict {
  const value = valuesOf(estimate.center);
  if (estimate.variants === undefined) return judgeAtF32(name, got, value);
  return judgeByRadius(name, got, value, radiusOf(estimate));
}
