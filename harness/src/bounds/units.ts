import { FORMATS } from '../dtype.ts';
import type { Arithmetic, Precision } from '../precision.ts';

/** The relative error of one f32 rounding to nearest: half an ulp. */
export const U = FORMATS.f32.roundoff;
/** The smallest normal f32. Anything below it may be flushed to zero. */
export const TINY = FORMATS.f32.smallestNormal;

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
  const { relative, floor, flushBelow } = TO_NEAREST[format];
  const factor = roundingFactor(rounder);
  return { relative: factor * relative, floor: factor * floor, flushBelow };
}

/** What the declared operand format does to each operand. */
export function operandRounding(rounder: Rounder): Rounding {
  return roundingTo(rounder.operands, rounder);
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
