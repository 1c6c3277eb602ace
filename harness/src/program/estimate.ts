import { MARGIN, perturb, type Signs, type Steps, spreadRadius } from '../bounds/perturb.ts';
import { type Rounding, roundingTo } from '../bounds/units.ts';
import { type HostType, isNarrow, rowLength } from '../dtype.ts';
import type { Tensors } from '../fault.ts';
import { mapRecord } from '../helpers.ts';
import { FULL_PRECISION, type Precision } from '../precision.ts';
import { type Tensor, valuesOf } from '../tensor.ts';

/** No span of f32 ops is allowed a larger relative L2 error, whatever its bounds give: one f16 rounding is near 3e-4. */
export const MAX_F32_ERROR = 1e-4;

/** What the reference believes a value to be. */
export interface Estimate {
  readonly center: Tensor;
  /** `weight` and `exact`: the center holds the very numbers that the next kernel is given. */
  readonly trust: 'weight' | 'exact' | 'near';
  /** The same value in each perturbed run, once something coarser than f32 has touched it. */
  readonly runs?: readonly Tensor[];
  /** Until then, in two runs that are perturbed as f32 is. They end where they pass `MAX_F32_ERROR`. */
  readonly f32Runs?: readonly Tensor[];
  /** A state that a recurrence computes, as a sum of outer products over its last two axes. */
  readonly isRecurrent?: boolean;
}

export type Estimates = Readonly<Record<string, Estimate>>;

export function centersOf(estimates: Estimates): Tensors {
  return mapRecord(estimates, ({ center }) => center);
}

/** Rounding to a storage type. */
export function storedRounding(dtype: HostType, gpu = false, rounding: Precision['rounding'] = 'nearest'): Rounding {
  return roundingTo(isNarrow(dtype) ? dtype : 'f32', { ...FULL_PRECISION, rounding, looseF16: gpu });
}

/** A tensor as perturbed run number `run` sees it. */
export function perturbed(tensor: Tensor, stepsOf: Steps, run: number, signs: Signs): Tensor {
  if (tensor.dtype === 'i32') return tensor;
  const values = valuesOf(tensor);
  return { dtype: 'f64', shape: tensor.shape, data: perturb(values, stepsOf(values), run, signs) };
}

export function rootMeanSquare(values: Float64Array): number {
  let squares = 0;
  for (let i = 0; i < values.length; i++) squares += values[i] * values[i];
  return Math.sqrt(squares / Math.max(1, values.length));
}

/** The relative L2 error that f32 arithmetic may give: MARGIN × that of the runs. Poison and masks are left out. */
export function f32Error({ center, f32Runs }: Estimate): number {
  if (f32Runs === undefined) return MAX_F32_ERROR;
  const values = valuesOf(center);
  let [deviation, size] = [0, 0];
  for (const run of f32Runs.map(valuesOf)) {
    for (let i = 0; i < values.length; i++) {
      if (!Number.isFinite(values[i])) continue;
      deviation += (run[i] - values[i]) ** 2;
      size += values[i] ** 2;
    }
  }
  const error = deviation === 0 ? 0 : MARGIN * Math.sqrt(deviation / size);
  return Number.isNaN(error) ? MAX_F32_ERROR : Math.min(error, MAX_F32_ERROR);
}

/**
 * Each element's radius from the perturbed runs, plus f32's own share. A row of a recurrent state is one element of a
 * key times a vector, so the whole row shares its luck with the signs. There the column counts as well.
 */
export function radiusOf({ center, runs = [], isRecurrent }: Estimate): Float64Array {
  const values = valuesOf(center);
  const row = { length: rowLength(center.shape), stride: 1 };
  const column = { length: center.shape.at(-2) ?? 1, stride: row.length };
  const floor = MAX_F32_ERROR * rootMeanSquare(values);
  return spreadRadius(values, runs.map(valuesOf), isRecurrent ? [row, column] : [row]).map((spread) => spread + floor);
}
