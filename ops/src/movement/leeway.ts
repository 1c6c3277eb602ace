/**
 * What an honest quantizer may get for a scale, and for an element in steps of it. Every rounding is monotone, so the
 * ends of a span, rounded as the kernel declares, hold all that it can give.
 */
import type { Arithmetic, FloatType } from '@opdiff/harness/spec';
import { FORMATS, operandRounding, roundersOf, roundTo, U, ulp } from '@opdiff/harness/spec';

/** Sizes, so never negative. */
export type Span = readonly [low: number, high: number];

/** In units of U. WGSL lets a quotient be off by 2.5 ulp, and a product or a sum that truncates is off by one. */
const QUOTIENT = 5;
const PRODUCT = 2;
/** Takes a value off a tie, which a conversion may round either way. */
const HAIR = 2 ** -40;

const widened = ([low, high]: Span, by: number): Span => [low * (1 - by), high * (1 + by)];
const hull = (a: Span, b: Span): Span => [Math.min(a[0], b[0]), Math.max(a[1], b[1])];

export class Leeway {
  private readonly rounders: readonly ((value: number) => number)[];
  private readonly stepsFlushBelow: number;
  private readonly inputsFlushBelow: number;
  private readonly arithmetic: Arithmetic;

  constructor(arithmetic: Arithmetic, inputType: FloatType) {
    this.arithmetic = arithmetic;
    this.rounders = roundersOf(arithmetic);
    this.stepsFlushBelow = operandRounding(arithmetic).flushBelow;
    const isLoadedLoosely = arithmetic.looseF16 && inputType === 'f16';
    this.inputsFlushBelow = isLoadedLoosely ? FORMATS.f16.smallestNormal : this.stepsFlushBelow;
  }

  loaded(size: number): Span {
    const [low, high] = this.held([size, size]);
    return [size < this.inputsFlushBelow ? 0 : low, high];
  }

  /** A param, or a scale that the kernel is given. */
  constant(size: number): Span {
    return this.kept(widened([size, size], U));
  }

  /** The scale of a largest size: a / top, a · (1 / top), or the reciprocal of top / a. */
  scale(largest: Span, top: number): Span {
    const [least, most] = this.constant(1 / top);
    const direct = this.kept(widened([largest[0] * least, largest[1] * most], QUOTIENT * U));
    return hull(direct, this.quotient(1, this.quotient(top, largest)));
  }

  /** What an element is multiplied by, in effect: to divide by the scale is to take its exact reciprocal. */
  factor(scale: Span): Span {
    return this.quotient(1, scale);
  }

  /** An element in steps. A code that is found by adding an offset and truncating has that sum's rounding too. */
  steps(value: number, factor: Span, offset?: number): readonly [low: number, high: number] {
    const [least, most] = this.loaded(Math.abs(value));
    const product = this.held(widened([least * factor[0], most * factor[1]], PRODUCT * U));
    // A narrow product may land on a tie between two codes, and either will do.
    const [low, high] = widened(product, PRODUCT * U);
    const flushed = low < this.stepsFlushBelow ? 0 : low;
    const [from, to] = value < 0 ? [-high, -flushed] : [flushed, high];
    if (offset === undefined) return [from, to];
    const sum = this.held(widened([Math.max(from + offset, 0), to + offset], PRODUCT * U));
    return [sum[0] - offset, sum[1] - offset];
  }

  /** A block's scale as an f16. On a GPU it may be either neighbour, or zero if it is subnormal. */
  storedAsF16([low, high]: Span): Span {
    const { looseF16, rounding } = this.arithmetic;
    const down = Math.floor(low / ulp('f16', low)) * ulp('f16', low);
    const up = Math.ceil(high / ulp('f16', high)) * ulp('f16', high);
    if (looseF16) return [low < FORMATS.f16.smallestNormal ? 0 : down, up];
    return [rounding === 'any' ? down : roundTo('f16', low), roundTo('f16', high)];
  }

  /** A scale rounded up to a power of two, maybe by way of a log₂ that is off by 3 ulp or 2⁻²¹, as WGSL allows. */
  storedAsPower(scale: Span): Span {
    const [low, high] = widened(scale, Math.LN2 * (2 ** -21 + 6 * U * Math.abs(Math.log2(scale[1]))));
    return [roundTo('ue8m0', low), roundTo('ue8m0', high)];
  }

  private quotient(dividend: number, [low, high]: Span): Span {
    return this.kept(widened([dividend / high, dividend / low], QUOTIENT * U));
  }

  /** As it is, or rounded to a declared format. */
  private held([low, high]: Span): Span {
    let [least, most] = [low, high];
    for (const round of this.rounders) {
      if (round(low) !== low && low < Infinity) least = Math.min(least, round(low * (1 - HAIR)));
      if (round(high) !== high && high < Infinity) most = Math.max(most, round(high * (1 + HAIR)));
    }
    return [least, most];
  }

  /** The same for a divisor. One that vanishes is a fault, whatever the kernel declares. */
  private kept(span: Span): Span {
    const [low, high] = this.held(span);
    return [low || span[0], high];
  }
}
