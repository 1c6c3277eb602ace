/** What the declared precision does to a number that a kernel loads, or holds between two steps. */
import { accumulatorError, narrowedRadius, operandRadius } from '../bounds/functions.ts';
import { operandRounding, sumsFlushBelow, TINY, U } from '../bounds/units.ts';
import { FORMATS } from '../dtype.ts';
import { ulp } from '../float.ts';
import type { Arithmetic } from '../precision.ts';

export class Holding {
  readonly arithmetic: Arithmetic;
  /** Whether any format is below f32. */
  readonly isNarrow: boolean;
  /** Whole numbers up to this are held exactly by the accumulator. */
  readonly maxWholeSum: number;
  /** What one addition may lose to underflow. */
  readonly sumFloor: number;
  /** One rounding to the narrowest declared format. */
  private readonly relative: number;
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

  /** Of stored numbers, which may be rounded to the operands' format, or flushed if they are subnormal. */
  loadRadii(values: Float64Array): Float64Array {
    const radii = new Float64Array(values.length);
    for (let i = 0; i < values.length; i++) {
      const size = Math.abs(values[i]);
      if (size < TINY) radii[i] = size;
      if (this.isNarrow && size < Infinity && !this.isWhole(size)) radii[i] += operandRadius(size, this.arithmetic);
    }
    return radii;
  }

  /** Of a number in the formula. It may come from a param that was rounded first, and keeps f32's range. */
  constantRadius(value: number): number {
    if (this.isWhole(value) || !Number.isFinite(value)) return 0;
    const isHeld = !this.isNarrow || value % ((ulp('f32', value) * this.relative) / U) === 0;
    return ((isHeld ? 0 : this.relative) + (Math.fround(value) === value ? 0 : 2 * U)) * Math.abs(value);
  }

  /** What holding a result of this size adds to its radius. Only a statistic must survive outside f16's range. */
  resultRadius(size: number, radius: number): number {
    const reach = size + radius;
    if (!this.isNarrow || this.isStatistic) return this.relative * reach;
    if (this.arithmetic.operands === 'f16' && reach > FORMATS.f16.largest) return Infinity;
    return narrowedRadius(reach, this.arithmetic, 2 * radius);
  }
}
