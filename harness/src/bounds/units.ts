import { FORMATS } from '../float.ts';
import type { Precision } from '../precision.ts';

/** The relative error of one f32 rounding to nearest: half an ulp. */
export const U = FORMATS.f32.roundoff;
/** The smallest normal f32. Anything below it may be flushed to zero. */
export const TINY = FORMATS.f32.smallestNormal;

/** Rounding `x` changes it by at most `relative · |x| + floor`. */
export interface Rounding {
  readonly relative: number;
  readonly floor: number;
}

const OPERAND_ROUNDING: Readonly<Record<Precision['operands'], Rounding>> = {
  f32: { relative: 0, floor: 0 },
  tf32: { relative: FORMATS.f16.roundoff, floor: 0 },
  // The floor is half the spacing of f16's subnormals.
  f16: { relative: FORMATS.f16.roundoff, floor: 2 ** -25 },
  bf16: { relative: FORMATS.bf16.roundoff, floor: 0 },
  // 8-bit activations are rounded by the block, which only a matrix product can bound.
  q8: { relative: 0, floor: 0 },
};

/** Truncation errs by a whole ulp, twice what rounding to nearest does. */
export function roundingFactor({ rounding }: Precision): number {
  return rounding === 'any' ? 2 : 1;
}

/** What the declared operand format does to each operand. */
export function operandRounding(precision: Precision): Rounding {
  const { relative, floor } = OPERAND_ROUNDING[precision.operands];
  const factor = roundingFactor(precision);
  return { relative: factor * relative, floor: factor * floor };
}
