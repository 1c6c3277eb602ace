import {
  flushRadius,
  operandRounding,
  type Rounder,
  type Rounding,
  roundingFactor,
  roundingTo,
} from '../bounds/units.ts';
import type { FloatType, HostType } from '../dtype.ts';
import { FULL_PRECISION, type Precision } from '../precision.ts';
import type { Stream } from '../random.ts';
import { type Tensor, valuesOf } from '../tensor.ts';
import { rowLength } from './interpret.ts';

/** The relative L2 error allowed to a span of f32 ops. Honest spans land near 1e-6, and one f16 rounding near 3e-4. */
export const SPAN_TOLERANCE = 1e-4;

/** Perturbed runs. The first half draw a sign for each element, and the others one for a whole tensor. */
export const VARIANTS = 8;

/** The radius in units of the perturbed runs' deviation. Honest simulated kernels reach 0.8 of it. */
export const MARGIN = 4;

const Q8_BLOCK = 32;

/** What the reference believes a value to be. */
export interface Estimate {
  readonly center: Tensor;
  /** The same value in each perturbed run. Absent while nothing coarser than f32 has touched it. */
  readonly variants?: readonly Tensor[];
  /** `weight` and `exact`: the center holds the very numbers that the next kernel is given. */
  readonly trust: 'weight' | 'exact' | 'near';
  /** A state that a recurrence computes, as a sum of outer products over its last two axes. */
  readonly isRecurrent?: boolean;
}

/** How far each element may be moved. */
export type Steps = (values: Float64Array) => Float64Array;

export function variantOf({ center, variants }: Estimate, run: number): Tensor {
  return variants?.[run] ?? center;
}

export function isNarrow(dtype: HostType): dtype is Exclude<FloatType, 'f32'> {
  return dtype === 'f16' || dtype === 'bf16';
}

/** Rounding to a storage type. */
export function storedRounding(dtype: HostType, gpu = false, rounding: Precision['rounding'] = 'nearest'): Rounding {
  return roundingTo(isNarrow(dtype) ? dtype : 'f32', { ...FULL_PRECISION, rounding, looseF16: gpu });
}

export function roundingSteps({ relative, floor, flushBelow }: Rounding): Steps {
  return (values) =>
    values.map((value) => (value === 0 ? 0 : relative * Math.abs(value) + floor + flushRadius(value, flushBelow)));
}

/** What a kernel of this precision does to an activation before using it. Only matrix products take 8-bit ones. */
export function operandSteps(precision: Rounder, isMatrixProduct: boolean): Steps | undefined {
  if (precision.operands === 'f32' || (precision.operands === 'q8' && !isMatrixProduct)) return undefined;
  if (precision.operands !== 'q8') {
    // Each product w·x has two rounded factors. Weights are too many to perturb, so x moves for both.
    const factors = isMatrixProduct ? 2 : 1;
    const rounding = operandRounding(precision);
    return roundingSteps({ ...rounding, relative: factors * rounding.relative });
  }
  // Half of one of the 127 levels between zero and the block's largest value. A flushed step loses its whole block.
  const { flushBelow } = roundingTo('f16', precision);
  return (values) => {
    const steps = new Float64Array(values.length);
    for (let start = 0; start < values.length; start += Q8_BLOCK) {
      const sizes = values.subarray(start, start + Q8_BLOCK).map(Math.abs);
      const largest = Math.max(...sizes);
      if (largest / 127 < flushBelow) steps.set(sizes, start);
      else steps.fill((roundingFactor(precision) * largest) / 254, start, start + Q8_BLOCK);
    }
    return steps;
  };
}

/** Moves each element by its step, up or down at random. */
export function scattered(tensor: Tensor, steps: Float64Array, signs: Stream): Tensor {
  const data = valuesOf(tensor).map((value, i) => (signs.bits(i) < 0 ? value - steps[i] : value + steps[i]));
  return { dtype: 'f64', shape: tensor.shape, data };
}

/** Where perturbations get their signs. `lasting` gives the same ones in every run of a graph, as a bias would. */
export interface Signs {
  readonly fresh: Stream;
  readonly lasting: Stream;
}

export function forkSigns({ fresh, lasting }: Signs, label: string): Signs {
  return { fresh: fresh.fork(label), lasting: lasting.fork(label) };
}

/** A tensor as perturbed run number `run` sees it. */
export function perturbed(tensor: Tensor, stepsOf: Steps, run: number, signs: Signs): Tensor {
  if (tensor.dtype === 'i32') return tensor;
  const values = valuesOf(tensor);
  const steps = stepsOf(values);
  if (run < VARIANTS / 2) return scattered(tensor, steps, signs.fresh.fork(String(run)));
  const growth = signs.lasting.bits(run) < 0 ? -1 : 1;
  const data = values.map((value, i) => value + growth * Math.sign(value) * steps[i]);
  return { dtype: 'f64', shape: tensor.shape, data };
}

export function eachVariant<T>(make: (run: number) => T): T[] {
  return Array.from({ length: VARIANTS }, (_, run) => make(run));
}

export function rootMeanSquare(values: Float64Array): number {
  let squares = 0;
  for (let i = 0; i < values.length; i++) squares += values[i] * values[i];
  return Math.sqrt(squares / Math.max(1, values.length));
}

/** For each element, the root mean square of the `length` elements, `stride` apart, that share a line with it. */
function typicalAlong(values: Float64Array, length: number, stride: number): Float64Array {
  const typical = new Float64Array(values.length);
  for (let plane = 0; plane < values.length; plane += length * stride) {
    for (let first = plane; first < plane + stride; first++) {
      let squares = 0;
      for (let i = 0; i < length; i++) squares += values[first + i * stride] ** 2;
      for (let i = 0; i < length; i++) typical[first + i * stride] = Math.sqrt(squares / length);
    }
  }
  return typical;
}

/**
 * MARGIN × the larger of each element's deviation over the perturbed runs and its row's, plus f32's own share.
 *
 * Where two like terms cancel, their errors show only in a run that gives them opposite signs, and once in 16 times
 * none does. The row stands in for such an element. But a row of a recurrent state is one element of a key times a
 * vector, so the whole row shares that luck. There the column, which meets every element of the key, counts as well.
 */
export function radiusOf({ center, variants = [], isRecurrent }: Estimate): Float64Array {
  const values = valuesOf(center);
  const squares = new Float64Array(values.length);
  for (const variant of variants.map(valuesOf)) {
    for (let i = 0; i < values.length; i++) squares[i] += (variant[i] - values[i]) ** 2 / VARIANTS;
  }
  const deviation = squares.map(Math.sqrt);
  const width = rowLength(center.shape);
  const ofRow = typicalAlong(deviation, width, 1);
  const ofColumn = isRecurrent ? typicalAlong(deviation, center.shape.at(-2) ?? 1, width) : ofRow;
  const floor = SPAN_TOLERANCE * rootMeanSquare(values);
  return deviation.map((own, i) => MARGIN * Math.max(own, ofRow[i], ofColumn[i]) + floor);
}
