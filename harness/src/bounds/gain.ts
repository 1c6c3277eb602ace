/** An output that is 2% too large can hide under each element's radius, but not in the mean over all of them. */
import { FORMATS } from '../dtype.ts';
import { type Arithmetic, sumsInF32 } from '../precision.ts';

/**
 * Roundings that all elements share and that no perturbed run knows of: log₂e, 1/n, and a last store that truncates.
 * Each is one of bf16's at most.
 */
export const UNSEEN_GAIN = 3 * FORMATS.bf16.roundoff;

/** Rounding to nearest has no bias where values are spread over many steps. Truncation has, and so has a 16-bit sum. */
export function judgesGain(arithmetic: Arithmetic): boolean {
  return arithmetic.spread === true && arithmetic.rounding === 'nearest' && sumsInF32(arithmetic);
}

/** Σ error·value, Σ error² and Σ value², over a range. Masks and poison are left out. */
export function errorSums(got: Float64Array, value: Float64Array, start = 0, end = value.length): number[] {
  let [along, squares, size] = [0, 0, 0];
  for (let i = start; i < end; i++) {
    if (!Number.isFinite(value[i])) continue;
    along += (got[i] - value[i]) * value[i];
    squares += (got[i] - value[i]) ** 2;
    size += value[i] ** 2;
  }
  return [along, squares, size];
}

/** The factor that best fits an output to its values is 1 plus this. */
export function gainOf(got: Float64Array, value: Float64Array): number {
  const [along, , size] = errorSums(got, value);
  return along / size;
}

/**
 * What rounding may make of the gain, from runs that move every number by its whole radius with a sign of its own. A real
 * rounding has 0.42 of that deviation, so 1.5 times the largest run is about six deviations. A constant moves the whole
 * output at once, and then it is 1.5 times its worst case. To second order noise does bias a result, by about its square.
 */
export function gainRadius(value: Float64Array, runs: readonly Float64Array[]): number {
  const limits = runs.map((run) => {
    const [along, squares, size] = errorSums(run, value);
    // A few runs may all miss the direction of the values, which has at least its share of the noise.
    return 1.5 * Math.max(Math.abs(along) / size, 2 * Math.sqrt(squares / size / value.length)) + squares / size;
  });
  return UNSEEN_GAIN + Math.max(...limits);
}
