import { type FloatType, FORMATS, type HostType, isNarrow, isQuant } from './dtype.ts';
import type { Expected } from './expected.ts';
import { roundTo, ulp } from './float.ts';
import { isEncodable } from './quant/encode.ts';
import { readScale } from './quant/fields.ts';
import { bytesOf, coordinatesOf, type Tensor, valuesOf } from './tensor.ts';

export interface OutputVerdict {
  /** The worst error / radius. Infinite for a NaN, and for any difference where the radius is zero. */
  readonly ratio: number;
  /** The flat index of the worst element. */
  readonly worst: number;
  /** How many elements have a ratio above 1. */
  readonly wrong: number;
}

/** A radius with the last rounding added: to either neighbour in the output's type, or to zero if subnormal. */
export function radiusIn(dtype: HostType, value: number, radius: number): number {
  if (!isNarrow(dtype) || radius === Infinity) return radius;
  const { smallestNormal, largest } = FORMATS[dtype];
  const size = Math.abs(value);
  const exactlyHeld = radius === 0 && roundTo(dtype, value) === value;
  if (!exactlyHeld && size + radius > largest) return Infinity;
  const rounded = exactlyHeld ? 0 : radius + ulp(dtype, size + radius);
  return size - radius < smallestNormal ? Math.max(rounded, size) : rounded;
}

function isNeighbour(dtype: FloatType, got: number, value: number): boolean {
  if (roundTo(dtype, value) === value) return false;
  const { smallestNormal, largest } = FORMATS[dtype];
  if (Math.abs(value) > largest) return got * Math.sign(value) >= largest;
  if (got === 0 && Math.abs(value) < smallestNormal) return true;
  return Math.abs(got - value) < ulp(dtype, value);
}

function exactRatio(dtype: HostType, got: number, value: number): number {
  // The sign of a block's zero is that of its scale, and says nothing.
  if (Object.is(got, value) || ((dtype === 'i32' || isQuant(dtype)) && got === value)) return 0;
  return (isNarrow(dtype) || dtype === 'f32') && isNeighbour(dtype, got, value) ? 0 : Infinity;
}

/** Whether the output's type holds the true result, with room for the rounding of an honest kernel. */
function fits(dtype: HostType, value: number, radius: number): boolean {
  const size = Math.abs(value);
  return size + Math.min(radius, size / 8) <= FORMATS[isNarrow(dtype) ? dtype : 'f32'].largest;
}

function boundedRatio(got: number, value: number, radius: number): number {
  if (got === value || radius === Infinity) return 0;
  const ratio = Math.abs(got - value) / radius;
  if (!Number.isNaN(ratio)) return ratio;
  return Number.isNaN(got) && Number.isNaN(value) ? 0 : Infinity;
}

/** Error / radius for each element of an output of this type. */
export function elementRatios(dtype: HostType, got: Float64Array, expected: Expected): Float64Array {
  const { value, radius, mayBeUndefined } = expected;
  if (got.length !== value.length) throw new Error(`the reference gave ${value.length} elements for ${got.length}`);
  const ratios = new Float64Array(got.length);
  if (radius === undefined) {
    for (let i = 0; i < got.length; i++) ratios[i] = exactRatio(dtype, got[i], value[i]);
  } else {
    for (let i = 0; i < got.length; i++) {
      // A declared format excuses its rounding, but never a NaN or an infinity.
      const mustBeFinite = !Number.isFinite(got[i]) && fits(dtype, value[i], radius[i]);
      if (mustBeFinite && !(mayBeUndefined && radius[i] === Infinity)) ratios[i] = Infinity;
      else ratios[i] = boundedRatio(got[i], value[i], radiusIn(dtype, value[i], radius[i]));
    }
  }
  return ratios;
}

export function judgeValues(dtype: HostType, got: Float64Array, expected: Expected): OutputVerdict {
  const ratios = elementRatios(dtype, got, expected);
  let worst = 0;
  let wrong = 0;
  for (let i = 0; i < ratios.length; i++) {
    if (ratios[i] > ratios[worst]) worst = i;
    if (ratios[i] > 1) wrong++;
  }
  return { ratio: ratios[worst] ?? 0, worst, wrong };
}

export function judgeOutput(got: Tensor, expected: Expected): OutputVerdict {
  return judgeValues(got.dtype, valuesOf(got), expected);
}

/** Below this, zero is a right answer and not a lucky one: a flushed subnormal may have been multiplied since. */
function negligible(dtype: HostType): number {
  return dtype === 'f16' ? 4 * FORMATS.f16.smallestNormal : 2 ** -100;
}

/** Whether zeros in place of this output would be caught; undefined where zeros are the right answer. */
export function rejectsZeros(dtype: HostType, { value, radius }: Expected): boolean | undefined {
  const floor = negligible(dtype);
  let verdict: boolean | undefined;
  for (let i = 0; i < value.length; i++) {
    const size = Math.abs(value[i]);
    if (!(size > floor)) continue;
    if (radius === undefined || size > radiusIn(dtype, value[i], radius[i])) return true;
    verdict = false;
  }
  return verdict;
}

/** Nine digits tell any two f32 apart. */
export function formatValue(value: number, digits = 9): string {
  if (Object.is(value, -0)) return '-0';
  if (!Number.isFinite(value) || (Number.isInteger(value) && Math.abs(value) < 1e9)) return String(value);
  const rounded = Number(value.toPrecision(digits));
  return Math.abs(rounded) < 1e-4 || Math.abs(rounded) >= 1e9 ? rounded.toExponential() : String(rounded);
}

export function elementName(operand: string, index: number, shape: readonly number[]): string {
  return `${operand}[${coordinatesOf(index, shape).join(', ')}]`;
}

/** Under a rule on rows or on the whole output, the radii only serve to flag elements: they are no element's own. */
export function isJudgedTogether({ radius, detail }: Expected): boolean {
  return radius !== undefined && detail !== undefined;
}

/** A block's elements mean little without its scale. If that is right, both of these are whole codes. */
function describeCodes(got: Tensor, index: number, values: readonly number[]): string {
  if (!isEncodable(got.dtype)) return '';
  const format = FORMATS[got.dtype];
  const scale = readScale(format, bytesOf(got), Math.floor(index / format.elements) * format.bytes);
  const steps = values.map((value) => formatValue(value / scale + 0, 5)).join(' and ');
  const named = `the block's scale ${formatValue(scale, 5)}`;
  return ` (${scale !== 0 && Number.isFinite(scale) ? `${steps} times` : 'under'} ${named})`;
}

/** `y[0]: got 3, expected 5, allowed ±0` */
export function describeElement(operand: string, got: Tensor, expected: Expected, index: number): string {
  const { value, radius } = expected;
  const within = radius && radiusIn(got.dtype, value[index], radius[index]);
  const bounded = within === Infinity ? 'which is finite' : `allowed ±${formatValue(within ?? 0, 2)}`;
  const allowed = radius === undefined ? 'bit for bit' : bounded;
  const pair = [valuesOf(got)[index], value[index]];
  const values = `got ${formatValue(pair[0])}, expected ${formatValue(pair[1])}${describeCodes(got, index, pair)}`;
  return `${elementName(operand, index, got.shape)}: ${values}${isJudgedTogether(expected) ? '' : `, ${allowed}`}`;
}
