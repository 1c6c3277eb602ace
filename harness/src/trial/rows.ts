/** Rows are judged as well as elements: an error that hides under each element's worst case shows in their sum. */
import { gainOf, UNSEEN_GAIN } from '../bounds/gain.ts';
import { sum } from '../bounds/sum.ts';
import { DEVIATIONS } from '../bounds/units.ts';
import { formatValue, radiusIn } from '../compare.ts';
import { FORMATS } from '../dtype.ts';
import type { Expected } from '../expected.ts';
import { type Tensor, valuesOf } from '../tensor.ts';

/** For each row, the root mean square of error / radius. */
function rowRatios(got: Tensor, value: Float64Array, radiusAt: (index: number) => number): Float64Array {
  const [values, length] = [valuesOf(got), got.shape.at(-1) ?? 1];
  const squares = new Float64Array(values.length / length);
  for (let i = 0; i < values.length; i++) {
    const ratio = (values[i] - value[i]) / radiusIn(got.dtype, value[i], radiusAt(i));
    if (Number.isFinite(ratio)) squares[Math.floor(i / length)] += ratio * ratio;
  }
  return squares.map((total) => Math.sqrt(total / length));
}

/**
 * The length of n independent errors of deviation 1 passes √n + t with a chance of e^(−t²/2) at most. A row that passes
 * that limit gets the typical radii, so that its largest errors count as wrong.
 */
function withSpreadJudged(got: Tensor, expected: Expected): Expected {
  const { value, radius, typicalRadius } = expected;
  const length = got.shape.at(-1) ?? 1;
  if (radius === undefined || typicalRadius === undefined) return expected;
  const limit = 1 + DEVIATIONS / Math.sqrt(length);
  // No typical radius is smaller than this one, which spares nearly every honest kernel a second reference.
  if (rowRatios(got, value, (i) => radius[i] / DEVIATIONS).every((ratio) => ratio <= limit)) return expected;
  const typical = typicalRadius();
  const ratios = rowRatios(got, value, (i) => typical[i]);
  const worst = ratios.reduce((a, b) => Math.max(a, b));
  if (worst <= limit) return expected;
  return {
    value,
    radius: radius.map((own, i) => (ratios[Math.floor(i / length)] > limit ? typical[i] : own)),
    detail: `a row's errors are together ${formatValue(worst, 2)} times as large as the declared rounding makes them`,
  };
}

/** How far a row may add up from 1, with each element rounded to the output's type or flushed. */
export function totalRadiusIn({ dtype, shape }: Tensor, { totalRadius }: Expected): number {
  if (totalRadius === undefined) return Infinity;
  return radiusIn(dtype, 1, totalRadius()) + (dtype === 'f16' ? (shape.at(-1) ?? 1) * FORMATS.f16.smallestNormal : 0);
}

/** Rounded scores may move a softmax's weight anywhere, but cannot change how much of it there is. */
function withTotalsJudged(got: Tensor, expected: Expected): Expected {
  const { value, radius, totalRadius } = expected;
  if (radius === undefined || totalRadius === undefined) return expected;
  const [values, length] = [valuesOf(got), got.shape.at(-1) ?? 1];
  for (let start = 0; start < values.length; start += length) {
    const total = sum(values.subarray(start, start + length));
    // No declared format is finer than f16, so that much spares working out the radius.
    if (Math.abs(total - 1) <= FORMATS.f16.roundoff || Math.abs(total - 1) <= totalRadiusIn(got, expected)) continue;
    // A wholly masked row has no weight.
    if (sum(value.subarray(start, start + length)) === 0) continue;
    const detail = `a row adds up to ${formatValue(total, 3)}, not 1`;
    return { value, radius: radius.slice().fill(0, start, start + length), detail };
  }
  return expected;
}

/** The same expectation, or else a radius that the output passes by as much as its gain passes `limit`. */
export function withGainWithin(limit: number, got: Float64Array, expected: Expected): Expected {
  const { value } = expected;
  const gain = gainOf(got, value);
  if (!(Math.abs(gain) > limit)) return expected;
  const worst = got.reduce((largest, element, i) => Math.max(largest, Math.abs(element - value[i]) || 0), 0);
  return {
    value,
    radius: new Float64Array(value.length).fill((worst * limit) / Math.abs(gain)),
    detail: `as a whole it is ${formatValue(1 + gain, 4)} times its values, allowed 1 ± ${formatValue(limit, 2)}`,
  };
}

function withGainJudged(got: Tensor, expected: Expected): Expected {
  if (expected.gainRadius === undefined) return expected;
  const values = valuesOf(got);
  // This spares nearly every honest kernel the perturbed runs.
  if (!(Math.abs(gainOf(values, expected.value)) > UNSEEN_GAIN)) return expected;
  return withGainWithin(expected.gainRadius(), values, expected);
}

/** The same expectation, unless a row fails: then its radii are narrowed, so that its elements show as wrong. */
export function withRowsJudged(got: Tensor, expected: Expected): Expected {
  return withGainJudged(got, withTotalsJudged(got, withSpreadJudged(got, expected)));
}
