/** What a kernel's errors look like as a whole. Rounding to nearest has no bias, and truncation has one toward zero. */
import { q8BlocksOf } from '../bounds/q8.ts';
import { radiusIn } from '../compare.ts';
import { rowLength } from '../dtype.ts';
import type { ExpectedOutputs } from '../fault.ts';
import { roundTo, ulp } from '../float.ts';
import { VALUES_ONLY } from '../precision.ts';
import { mapValues, type Tensor, valuesOf } from '../tensor.ts';
import type { Sample } from './match.ts';

/** Of the mean error to its root mean square. Truncation gives 0.6 to 0.95. */
const MAX_BIAS = 0.4;
/** Truncation errs by anything up to an ulp, so its errors scatter. Those of a wrong factor do not. */
const MIN_SCATTER = 0.08;
/** In deviations of a correlation that arises by chance. */
const CLEAR = 4;
/** It turns an angle of a million by a thousandth, so the result still moves in a straight line. */
const TINY_FACTOR = 2 ** -30;
/** In radii. */
const MIN_TRACE = 1 / 4;
/** The elements of one case may share their roundings. */
const MAX_ELEMENTS_COUNTED = 32;

export const mean = (values: readonly number[]): number => values.reduce((a, b) => a + b, 0) / values.length;
export const median = (values: readonly number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Each element's `got − expected`, and its expected value, both in radii. */
export function errorsOf(
  { drawn, outputs, arithmetic }: Sample,
  { instead, only }: { readonly instead?: ExpectedOutputs; readonly only?: string } = {},
): { errors: number[]; sizes: number[] } {
  const expected = drawn.expectedFor(outputs, arithmetic);
  const [errors, sizes]: number[][] = [[], []];
  for (const [name, output] of Object.entries(outputs)) {
    if (only !== undefined && name !== only) continue;
    const { value, radius } = expected[name];
    const got = instead?.[name].value ?? valuesOf(output);
    for (let i = 0; i < value.length; i++) {
      const unit = radiusIn(output.dtype, value[i], radius?.[i] ?? 0) + 2 ** -24 * Math.abs(value[i]);
      const isUsable = unit > 0 && Number.isFinite(unit + got[i]);
      errors.push(isUsable ? (got[i] - value[i]) / unit : 0);
      sizes.push(isUsable ? value[i] / unit : 0);
    }
  }
  return { errors, sizes };
}

export const dot = (a: readonly number[], b: readonly number[]): number =>
  a.reduce((sum, each, i) => sum + each * b[i], 0);

function cosine(a: readonly number[], b: readonly number[]): number {
  return dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b)) || 0;
}

/** The errors less what a constant factor explains, such as the bias of a truncation. */
function withoutFactor({ errors, sizes }: ReturnType<typeof errorsOf>): number[] {
  const factor = dot(errors, sizes) / dot(sizes, sizes) || 0;
  return errors.map((error, i) => error - factor * sizes[i]);
}

/** A case counts once, however large: the elements of a row may share one rounding. */
export function biasOf(samples: readonly Sample[]): 'none' | 'toward zero' | 'other' {
  const all = samples.map((sample) => errorsOf(sample)).filter(({ errors }) => errors.length > 1);
  if (all.length === 0) return 'other';
  const meanCosine = (direction: (size: number) => number): number =>
    mean(all.map(({ errors, sizes }) => cosine(errors, sizes.map(direction))));
  const outward = meanCosine(Math.sign);
  const upward = meanCosine((size) => Number(size !== 0));
  if (outward > -MAX_BIAS) return outward < MAX_BIAS && Math.abs(upward) < MAX_BIAS ? 'none' : 'other';
  const scatter = median(all.map(({ errors, sizes }) => 1 - cosine(errors, sizes) ** 2));
  return scatter > MIN_SCATTER ? 'toward zero' : 'other';
}

/** Whether the errors are those of a wrong constant inside the op: they follow what a factor on one input does. */
export function followsAnInputsFactor(samples: readonly Sample[]): boolean {
  const cosineIn = (sample: Sample, name: string): number => {
    const { spec, inputs, params } = sample.drawn;
    if (inputs[name] === undefined || inputs[name].dtype === 'i32') return 0;
    const scaled = mapValues(inputs[name], (value) => value * (1 + TINY_FACTOR));
    const instead = spec.reference({ ...inputs, [name]: scaled }, params, VALUES_ONLY);
    return cosine(withoutFactor(errorsOf(sample)), errorsOf(sample, { instead }).errors);
  };
  return Object.keys(samples[0].drawn.inputs).some(
    (name) => Math.abs(mean(samples.map((sample) => cosineIn(sample, name)))) > MAX_BIAS,
  );
}

/** How rounding changes an input. */
export type Rounder = (input: Tensor) => Tensor;

/** A truncation's mean is left out, as any other truncation would share it. */
export function toFormat(format: 'f16' | 'bf16', truncates: boolean): Rounder {
  const round = (value: number): number => {
    const [nearest, step] = [roundTo(format, value), ulp(format, value)];
    return truncates && nearest !== value ? (Math.trunc(value / step) + Math.sign(value) / 2) * step : nearest;
  };
  return (input) => mapValues(input, round);
}

export function toEightBits(block: number, toCode = Math.round): Rounder {
  return (input) => {
    const values = valuesOf(input);
    const steps = new Float64Array(values.length);
    for (const [start, end, step] of q8BlocksOf(values, rowLength(input.shape), block)) steps.fill(step, start, end);
    return mapValues(input, (value, index) => steps[index] && toCode(value / steps[index]) * steps[index]);
  };
}

/** Whether the errors follow what rounding some inputs does to the result. */
export interface Trace {
  /** False also where the rounding changes nothing. Undefined if the samples cannot tell. */
  readonly isSeen: boolean | undefined;
  readonly correlation: number;
}

export function traceOf(samples: readonly Sample[], isRounded: (input: string) => boolean, round: Rounder): Trace {
  let [count, total] = [0, 0];
  for (const sample of samples) {
    const { spec, inputs, params } = sample.drawn;
    const names = Object.keys(inputs).filter((name) => isRounded(name) && inputs[name].dtype !== 'i32');
    if (names.length === 0) continue;
    const rounded = Object.fromEntries(names.map((name) => [name, round(inputs[name])]));
    const instead = spec.reference({ ...inputs, ...rounded }, params, VALUES_ONLY);
    const moved = errorsOf(sample, { instead }).errors;
    if (moved.every((error) => Math.abs(error) < MIN_TRACE)) continue;
    // A few elements may carry all of the change, and then count as few.
    const squares = moved.map((error) => error ** 2);
    const elements = Math.min(
      MAX_ELEMENTS_COUNTED,
      (mean(squares) ** 2 * squares.length) / mean(squares.map((square) => square ** 2)),
    );
    count += elements;
    total += elements * cosine(withoutFactor(errorsOf(sample)), moved);
  }
  const deviations = total / Math.sqrt(count);
  const isSeen =
    deviations > CLEAR || (count === 0 || (count > 4 * CLEAR ** 2 && deviations < CLEAR / 2) ? false : undefined);
  return { isSeen, correlation: total / count };
}
