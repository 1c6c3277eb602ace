/** A stage that is 2% too large can hide under each element's 8-bit noise. It cannot hide in the mean over all of them. */
import { MARGIN } from '../bounds/perturb.ts';
import { formatValue } from '../compare.ts';
import { type Tensor, valuesOf } from '../tensor.ts';
import type { Estimate } from './estimate.ts';
import type { SpanExpected } from './span.ts';

/** One code in 127. Below that, f16's share counts, which is not all noise: every token reads the same rounded values. */
const LEAST_LIMIT = 1 / 127;

/** Σ error·value and Σ error², over a range. */
function errorSums(got: Float64Array, value: Float64Array, start: number, end: number): [number, number] {
  let [along, squares] = [0, 0];
  for (let i = start; i < end; i++) {
    along += (got[i] - value[i]) * value[i];
    squares += (got[i] - value[i]) ** 2;
  }
  return [along, squares];
}

/**
 * The factor that best fits an output to its values is 1 + Σ error·value / Σ value². Roundings to nearest have no bias
 * and differ from token to token, so the tokens' shares of that sum add as squares, and the runs give each one's
 * size. To second order noise does bias a result, by about its own square.
 */
function scaleLimit(value: Float64Array, runs: readonly Tensor[], size: number): number {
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
  return Math.max(LEAST_LIMIT, MARGIN * deviation + noise);
}

/** If the whole output is too large or too small: a radius that it passes by as much as its scale passes the limit. */
export function wrongScale({ center, runs }: Estimate, got: Tensor): SpanExpected | undefined {
  if (runs === undefined || got.dtype === 'i32') return undefined;
  const [value, values] = [valuesOf(center), valuesOf(got)];
  const size = value.reduce((total, element) => total + element * element, 0);
  const excess = errorSums(values, value, 0, value.length)[0] / size;
  const limit = scaleLimit(value, runs, size);
  if (!(Number.isFinite(excess) && Math.abs(excess) > limit)) return undefined;
  const worst = values.reduce((largest, element, i) => Math.max(largest, Math.abs(element - value[i])), 0);
  return {
    value,
    radius: new Float64Array(value.length).fill((worst * limit) / Math.abs(excess)),
    detail: `as a whole it is ${formatValue(1 + excess, 4)} times its values, allowed 1 ± ${formatValue(limit, 2)}`,
  };
}
