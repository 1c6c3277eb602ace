import { FORMATS } from '../dtype.ts';
import { ulp } from '../float.ts';
import { mapRecord } from '../helpers.ts';
import type { Arithmetic, Precision } from '../precision.ts';

/** The relative error of one f32 rounding to nearest: half an ulp. */
export const U = FORMATS.f32.roundoff;
/** The smallest normal f32. Anything below it may be flushed to zero. */
export const TINY = FORMATS.f32.smallestNormal;

/**
 * A sum of independent errors passes this many of its deviations with a chance below 2·e^(−7²/2) = 5e-11 (Hoeffding).
 * A rounding error is spread evenly, so its deviation is 1/√3 of its largest size.
 */
export const DEVIATIONS = 7;

/** What errors of either sign add up to, in units of the root sum of the squares of their sizes. */
export function spreadOfSigns({ typical }: Arithmetic): number {
  return typical ? 1 : DEVIATIONS;
}

/** The same for roundings. The elements of a row share those of one operand, so a typical radius takes them whole. */
export function spreadOfRoundings({ typical }: Arithmetic): number {
  return typical ? 1 : DEVIATIONS / Math.sqrt(3);
}

const float = new Float32Array(1);
const word = new Uint32Array(float.buffer);
/** The bits of an f32 that each format drops. */
const DROPPED_BITS = { f32: 0, q8: 0, tf32: 0x1fff, f16: 0x1fff, bf16: 0xffff };
const FRACTION_BITS = 0x7fffff;

function lacksBits(value: number, bits: number): boolean {
  float[0] = value;
  return float[0] === value && (word[0] & bits) === 0;
}

/** Whether no rounding to the format, and no flush, changes the value. */
export function isHeldBy(format: Precision['operands'], value: number): boolean {
  const { smallestNormal, largest } = format === 'f16' ? FORMATS.f16 : FORMATS.f32;
  const size = Math.abs(value);
  return size === 0 || (size >= smallestNormal && size <= largest && lacksBits(value, DROPPED_BITS[format]));
}

export function holdsAll(format: Precision['operands'], values: Float64Array): boolean {
  const { smallestNormal, largest } = format === 'f16' ? FORMATS.f16 : FORMATS.f32;
  const dropped = DROPPED_BITS[format];
  for (let i = 0; i < values.length; i++) {
    const size = Math.abs(values[i]);
    if (size !== 0 && !(size >= smallestNormal && size <= largest && lacksBits(size, dropped))) return false;
  }
  return true;
}

/** Multiplying by one only shifts an exponent. */
export function isPowerOfTwo(value: number): boolean {
  // This sum has room for only one digit of the value, which rules out nearly all numbers at once.
  const large = value * 2 ** 52;
  return large + value - large === value && value !== 0 && lacksBits(value, FRACTION_BITS);
}

/** What decides how a kernel rounds. */
export type Rounder = Precision & Pick<Arithmetic, 'looseF16'>;

/** Rounding `x` changes it by at most `relative · |x| + floor`, unless it is flushed. */
export interface Rounding {
  readonly relative: number;
  readonly floor: number;
  /** Anything smaller may become zero: see `flushRadius`. */
  readonly flushBelow: number;
}

const TO_NEAREST: Readonly<Record<Precision['operands'], Rounding>> = {
  f32: { relative: 0, floor: 0, flushBelow: 0 },
  tf32: { relative: FORMATS.f16.roundoff, floor: 0, flushBelow: 0 },
  // The floor is half the spacing of f16's subnormals.
  f16: { relative: FORMATS.f16.roundoff, floor: 2 ** -25, flushBelow: 0 },
  bf16: { relative: FORMATS.bf16.roundoff, floor: 0, flushBelow: 0 },
  // 8-bit activations are rounded by the block, which only a matrix product can bound.
  q8: { relative: 0, floor: 0, flushBelow: 0 },
};

const TRUNCATED = mapRecord(TO_NEAREST, ({ relative, floor, flushBelow }) => ({
  relative: 2 * relative,
  floor: 2 * floor,
  flushBelow,
}));

/**
 * WGSL fixes no rounding mode: a conversion to f16, or a sum or product in it, may give either neighbour, which is a
 * whole ulp away at most: 2⁻¹⁰·|x|, or 2⁻²⁴ among the subnormals. A subnormal operand or result may also be flushed.
 * SwiftShader does both: it truncates, and `quantizeToF16` gives zero below 2⁻¹⁴.
 */
const LOOSE_F16: Rounding = {
  relative: 2 * FORMATS.f16.roundoff,
  floor: 2 ** -24,
  flushBelow: FORMATS.f16.smallestNormal,
};

/** Truncation errs by a whole ulp, twice what rounding to nearest does. */
export function roundingFactor({ rounding }: Precision): number {
  return rounding === 'any' ? 2 : 1;
}

/** What holding a value in a format does to it. f32 counts as exact. */
export function roundingTo(format: Precision['operands'], rounder: Rounder): Rounding {
  if (format === 'f16' && rounder.looseF16) return LOOSE_F16;
  return (rounder.rounding === 'any' ? TRUNCATED : TO_NEAREST)[format];
}

/** What the declared operand format does to each operand. */
export function operandRounding(rounder: Rounder): Rounding {
  return roundingTo(rounder.operands, rounder);
}

/** Each way in which the kernel may hold a number of ordinary size: as it is, or rounded to a declared format. */
export function roundersOf({ operands, accumulate, rounding, looseF16 }: Rounder): ((value: number) => number)[] {
  const formats = [...new Set([operands, accumulate])].filter((format) => DROPPED_BITS[format] !== 0);
  const rounders = formats.flatMap((format) => {
    const isLoose = looseF16 && format === 'f16';
    const ways = [Math.round, ...(rounding === 'any' || isLoose ? [Math.floor] : []), ...(isLoose ? [Math.ceil] : [])];
    return ways.map((toWhole) => (value: number): number => {
      const spacing = ulp(format === 'bf16' ? 'bf16' : 'f16', value);
      return Math.sign(value) * toWhole(Math.abs(value) / spacing) * spacing;
    });
  });
  return [(value) => value, ...rounders];
}

/** Whether each step of a sum may err by a whole ulp, and all in one direction. */
export function truncatesSums({ rounding, accumulate, looseF16 }: Rounder): boolean {
  return rounding === 'any' || (looseF16 && accumulate === 'f16');
}

/** A term or a partial sum below this may become zero. f32's own subnormals are counted apart, as `TINY`. */
export function sumsFlushBelow({ accumulate, looseF16 }: Rounder): number {
  return looseF16 && accumulate === 'f16' ? LOOSE_F16.flushBelow : 0;
}

/**
 * What a flush adds to the radius of `x`, which the kernel has to within `xRadius`. Only a value that may be below the
 * limit is lost, and then its error is |x|, which is less than `xRadius` plus the limit. So larger values pay nothing.
 */
export function flushRadius(x: number, flushBelow: number, xRadius = 0): number {
  const size = Math.abs(x);
  return size < flushBelow + xRadius ? Math.min(size, flushBelow) : 0;
}
