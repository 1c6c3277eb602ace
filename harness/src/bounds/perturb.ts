/**
 * Bounds for long chains, where radii carried step by step blow up. The float64 reference is run again with each
 * intermediate moved by its own radius, and the result's radius follows from how far those runs deviate.
 */
import { Stream } from '../random.ts';
import { flushRadius, type Rounding } from './units.ts';

/** The first half draw a sign for each element. The others grow or shrink a whole tensor, as a bias would. */
export const RUNS = 8;

/** The radius in units of the runs' deviation. Honest simulated kernels reach 0.8 of it. */
export const MARGIN = 4;

/** How far each element may be moved. */
export type Steps = (values: Float64Array) => Float64Array;

/** Where one intermediate gets its signs. In a recurrence, `lasting` must be the same for every token. */
export interface Signs {
  readonly fresh: Stream;
  readonly lasting: Stream;
}

/** The elements that share a row or a column: `length` of them, `stride` apart. */
export interface Line {
  readonly length: number;
  readonly stride: number;
}

/** The signs of the intermediate `name`. `time` tells its repeats apart. */
export function signsOf(name: string, time = ''): Signs {
  return { fresh: new Stream(`${name}/${time}`), lasting: new Stream(name) };
}

export function forkSigns({ fresh, lasting }: Signs, label: string): Signs {
  return { fresh: fresh.fork(label), lasting: lasting.fork(label) };
}

export function eachRun<T>(make: (run: number) => T): T[] {
  return Array.from({ length: RUNS }, (_, run) => make(run));
}

export function roundingSteps({ relative, floor, flushBelow }: Rounding): Steps {
  return (values) =>
    values.map((value) => (value === 0 ? 0 : relative * Math.abs(value) + floor + flushRadius(value, flushBelow)));
}

/** Moves each element by its step, up or down at random. */
export function scatter(values: Float64Array, steps: Float64Array, signs: Stream): Float64Array {
  return values.map((value, i) => (signs.bits(i) < 0 ? value - steps[i] : value + steps[i]));
}

/** An intermediate as run number `run` sees it. */
export function perturb(values: Float64Array, steps: Float64Array, run: number, signs: Signs): Float64Array {
  if (run < RUNS / 2) return scatter(values, steps, signs.fresh.fork(String(run)));
  const growth = signs.lasting.bits(run) < 0 ? -1 : 1;
  return values.map((value, i) => value + growth * Math.sign(value) * steps[i]);
}

/** For each element, the mean of its line. */
function meansAlong(values: Float64Array, { length, stride }: Line): Float64Array {
  const means = new Float64Array(values.length);
  for (let plane = 0; plane < values.length; plane += length * stride) {
    for (let first = plane; first < plane + stride; first++) {
      let total = 0;
      for (let i = 0; i < length; i++) total += values[first + i * stride];
      for (let i = 0; i < length; i++) means[first + i * stride] = total / length;
    }
  }
  return means;
}

/**
 * MARGIN × the largest of each element's RMS deviation over the runs and that of its lines. Where two like terms
 * cancel, their errors show only in a run that gives them opposite signs, and once in 16 times none does. The line
 * stands in for such an element.
 */
export function spreadRadius(
  center: Float64Array,
  runs: readonly Float64Array[],
  lines: readonly Line[],
): Float64Array {
  const squares = new Float64Array(center.length);
  for (const run of runs) {
    for (let i = 0; i < center.length; i++) squares[i] += (run[i] - center[i]) ** 2 / runs.length;
  }
  const largest = squares.slice();
  for (const means of lines.map((line) => meansAlong(squares, line))) {
    for (let i = 0; i < means.length; i++) largest[i] = Math.max(largest[i], means[i]);
  }
  return largest.map((square) => MARGIN * Math.sqrt(square));
}
