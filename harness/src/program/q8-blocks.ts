/** 8-bit activations in a graph: rows cut into blocks, each of whole steps of its largest size / 127. */
import { eachRun, type Signs } from '../bounds/perturb.ts';
import { q8BlocksOf, STEPS } from '../bounds/q8.ts';
import { U } from '../bounds/units.ts';
import { FORMATS } from '../dtype.ts';
import { valuesOf } from '../tensor.ts';
import { type Estimate, f32Error, perturbed } from './estimate.ts';

/**
 * What is left open once the codes are known, relative to each value. The step may be kept as an f16: one rounding.
 * Weights with an offset also take the block's sum as an f16, made with the unrounded step: two roundings, of a term
 * that is the offset's, and an offset is about twice as large as a usual weight.
 */
const SCALE_ERROR = (1 + 2 * 2) * FORMATS.f16.roundoff;

/**
 * Values that are known to f32's precision, each at its nearest code. One that lies so near a tie that it may go either
 * way is put midway, and moves by half a step in the perturbed runs.
 */
export function atNearestCodes(x: Estimate, cols: number, length: number, signs: Signs): Estimate {
  const values = valuesOf(x.center);
  // In steps: the error of a value and of its block's largest, and three roundings on the way to the code.
  const doubt = STEPS * (2 * (x.trust === 'near' ? f32Error(x) : 0) + 3 * U);
  const [data, open] = [new Float64Array(values.length), new Float64Array(values.length)];
  for (const [start, end, step] of q8BlocksOf(values, cols, length)) {
    // A step below f16's normal range is rounded on a fixed grid.
    const gridError = Math.min(step, 2 ** -25);
    for (let i = start; i < end && step > 0; i++) {
      const [low, high] = [Math.round(values[i] / step - doubt), Math.round(values[i] / step + doubt)];
      const code = (low + high) / 2;
      data[i] = code * step;
      open[i] = ((high - low) / 2) * step + Math.abs(code) * (SCALE_ERROR * step + gridError);
    }
  }
  const center = { dtype: 'f64', shape: x.center.shape, data } as const;
  return { center, trust: 'near', runs: eachRun((run) => perturbed(center, () => open, run, signs)) };
}
