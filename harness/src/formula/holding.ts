/** What the declared precision does to a number that a kernel loads, or holds between two steps. */
import { accumulatorError, narrowedRadius, operandRadius } from '../bounds/functions.ts';
import { isHeldBy, operandRounding, sumsFlushBelow, TINY, U } from '../bounds/units.ts';
import { FORMATS } from '../dtype.ts';
import { powerOfTwoBelow, ulp } from '../float.ts';
import type { Arithmetic } from '../precision.ts';

export class Holding {
  /** Its `operands` and `accumulate` are those of the step's role. */
  readonly arithmetic: Arithmetic;
  /** Whether any format is below f32. */
  readonly isNarrow: boolean;
  /** Whole numbers up to this are held exactly by the accumulator. */
  readonly maxWholeSum: number;
  /** What one addition may lose to underflow. */
  readonly sumFloor: number;
  /** One rounding to the narrowest declared format. */
  readonly relative: number;
  /** Whether a result was too large for the format that the kernel says it may hold it in. */
  hasOverflowed = false;
  private readonly isStatistic: boolean;

  constructor(arithmetic: Arithmetic, isStatistic = false) {
    const ofSums = arithmetic.accumulate === 'f32' ? 0 : accumulatorError(arithmetic);
    this.arithmetic = arithmetic;
    this.isStatistic = isStatistic;
    this.relative = Math.max(operandRounding(arithmetic).relative, ofSums);
    this.isNarrow = this.relative > 0;
    this.maxWholeSum = 1 / FORMATS[arithmetic.accumulate].roundoff;
    this.sumFloor = narrowedRadius(0, { ...arithmetic, operands: 'f32' }) + sumsFlushBelow(arithmetic) + TINY;
  }

  /** A whole number that every declared format holds. */
  isWhole(value: number): boolean {
    return Number.isInteger(value) && Math.abs(value) * Math.max(this.relative, U) <= 1;
  }

  /** Whether every declared format holds it. */
  holds(value: number): boolean {
    return isHeldBy(this.arithmetic.operands, value) && isHeldBy(this.arithmetic.accumulate, value);
  }

  /**
   * Whether a step that passes this number on, or only shifts its exponent, needs no rounding of its own. Either the
   * number is held exactly, or its radius has room for a rounding, which a kernel cannot make twice.
   */
  isSettled(value: number, radius: number): boolean {
    return radius === 0 ? this.holds(value) : radius >= this.relative * powerOfTwoBelow(value);
  }

  /** Of stored numbers, which may be flushed if they are subnormal, and rounded if the operands' format lacks them. */
  loadRadii(values: Float64Array): Float64Array {
    const { arithmetic } = this;
    const { relative } = operandRounding(arithmetic);
    const radii = new Float64Array(values.length);
    for (let i = 0; i < values.length; i++) {
      const size = Math.abs(values[i]);
      if (size < TINY) radii[i] = size;
      if (!this.isNarrow || !(size < Infinity) || isHeldBy(arithmetic.operands, size)) continue;
      // A format's numbers are evenly spaced from one power of two to the next, so all round as that power does.
      radii[i] += operandRadius(size, arithmetic) - relative * (size - Math.min(powerOfTwoBelow(size), size));
    }
    return radii;
  }

  /** Of a number in the formula. It may come from a param that was rounded first, and keeps f32's range. */
  constantRadius(value: number): number {
    if (this.isWhole(value) || !Number.isFinite(value)) return 0;
    const isHeld = !this.isNarrow || value % ((ulp('f32', value) * this.relative) / U) === 0;
    return ((isHeld ? 0 : this.relative) + (Math.fround(value) === value ? 0 : 2 * U)) * Math.abs(value);
  }

  /** Whether a result of this size is neither subnormal nor too large in any declared format. */
  isInRange(size: number): boolean {
    const { operands, accumulate } = this.arithmetic;
    const { smallestNormal, largest } = FORMATS[operands === 'f16' || accumulate === 'f16' ? 'f16' : 'bf16'];
    return size === 0 || (size >= 2 * smallestNormal && size <= largest);
  }

  /** What holding a result of this size adds to its radius. Only a statistic must survive outside f16's range. */
  resultRadius(size: number, radius: number): number {
    const reach = size + radius;
    if (!this.isNarrow || this.isStatistic) return this.relative * reach;
    if (this.arithmetic.operands !== 'f16' || !(reach > FORMATS.f16.largest))
      return narrowedRadius(reach, this.arithmetic, 2 * radius);
    this.hasOverflowed ||= radius < Infinity;
    return Infinity;
  }

  /**
   * Whether rounding costs half as much here. Just above a power of two it only moves a number toward that power, and just
   * below it the format's numbers lie twice as close.
   */
  isNearPower(size: number, radius: number): boolean {
    const power = powerOfTwoBelow(size * 1.25);
    return Math.abs(size - power) + radius < (this.relative * power) / 2 && !this.arithmetic.looseF16;
  }
}
