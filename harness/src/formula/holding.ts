/** What the declared precision does to a number that a kernel loads, or holds between two steps. */
import { accumulatorError, narrowedRadius, operandRadius } from '../bounds/functions.ts';
import { operandRounding, sumsFlushBelow, TINY, U } from '../bounds/units.ts';
import { FORMATS } from '../float.ts';
import type { Arithmetic } from '../precision.ts';

export class Holding {
  readonly arithmetic: Arithmetic;
  /** Whether any format is below f32. */
  readonly isNarrow: boolean;
  /** Whole numbers up to these are held exactly: in every declared format, and in the accumulator. */
  readonly maxWhole: number;
  readonly maxWholeSum: number;
  /** What one addition may lose to underflow. */
  readonly sumFloor: number;
  private readonly relative: number;
  /** Set for a statistic: see `Role`. */
  private readonly accumulator: Arithmetic | undefined;

  constructor(arithmetic: Arithmetic, isStatistic = false) {
    const ofOperands = operandRounding(arithmetic).relative;
    this.arithmetic = arithmetic;
    this.relative = Math.max(ofOperands, arithmetic.accumulate === 'f32' ? 0 : accumulatorError(arithmetic));
    this.isNarrow = this.relative > 0;
    this.maxWholeSum = 1 / FORMATS[arithmetic.accumulate].roundoff;
    this.sumFloor = narrowedRadius(0, { ...arithmetic, operands: 'f32' }) + sumsFlushBelow(arithmetic) + TINY;
    this.maxWhole = 1 / Math.max(this.relative, U);
    this.accumulator = isStatistic ? { ...arithmetic, operands: 'f32' } : undefined;
  }

  isWhole(value: number): boolean {
    return Number.isInteger(value) && Math.abs(value) <= this.maxWhole;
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
    return (this.relative + (Math.fround(value) === value ? 0 : 2 * U)) * Math.abs(value);
  }

  /** What holding a result of this size adds to its radius. */
  resultRadius(size: number, radius: number): number {
    if (!this.isNarrow) return 0;
    const reach = size + radius;
    if (this.accumulator === undefined) return narrowedRadius(reach, this.arithmetic, 2 * radius);
    return Math.max(this.relative * reach, narrowedRadius(reach, this.accumulator, 2 * radius));
  }
}
