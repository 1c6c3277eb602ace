import { FORMATS } from '../dtype.ts';
import type { Arithmetic } from '../precision.ts';
import { type SumTotals, sumTotals } from './sum-totals.ts';
import { truncatesSums } from './units.ts';

/**
 * R(t) = min(cap, 3·√N·u·B), or the cap alone where N was not counted.
 *
 * The cap holds in any order and for any terms, with one rounding of each term included. No partial sum exceeds P, so one
 * addition errs by at most u·P, and never by more than the term itself.
 */
export class SumBound {
  private readonly roundoff: number;
  private readonly isF32: boolean;
  private readonly isF16: boolean;
  private readonly truncates: boolean;

  constructor(arithmetic: Arithmetic) {
    this.roundoff = FORMATS[arithmetic.accumulate].roundoff;
    this.isF32 = arithmetic.accumulate === 'f32';
    this.isF16 = arithmetic.accumulate === 'f16';
    this.truncates = truncatesSums(arithmetic);
  }

  radius(totals: SumTotals): number {
    const { count, capped, partialSize } = totals;
    const { roundoff, isF32 } = this;
    // There is one addition fewer than terms, which matters where one term is nearly all of a narrow sum.
    const cap = 2 * capped - (isF32 ? 0 : Math.min(capped, roundoff * totals.reach));
    // An f16 accumulator rounds on a fixed grid below its smallest normal value, and on a GPU may flush there. A flush
    // loses less than that value, and no more than the terms in it, which no other flush can lose again.
    const underflow = this.isF16 ? totals.flushable + count * 2 ** -24 : 0;
    if (this.truncates) {
      // Truncation errs in one direction, by up to an ulp of the partial sum at each step. Adding a zero never rounds.
      const additions = isF32 ? count : totals.nonzeros;
      return Math.max(cap, 2 * additions * roundoff * partialSize) + underflow;
    }
    const { correlated } = totals;
    const likely = correlated < Infinity ? 3 * Math.sqrt(correlated) * roundoff * partialSize : Infinity;
    return Math.min(cap, likely) + underflow;
  }
}

/** The cap: a bound on the error of any sum. */
export function worstSumRadius(terms: Float64Array, arithmetic: Arithmetic): number {
  return arithmetic.valuesOnly ? 0 : new SumBound(arithmetic).radius(sumTotals(terms, arithmetic, 'cap'));
}

/**
 * R(t): the error of a sum whose roundings mostly cancel.
 * Ramps, and integers that share one fraction, round alike without sharing a bin: they need `worstSumRadius`.
 */
export function sumRadius(terms: Float64Array, arithmetic: Arithmetic): number {
  // N ≥ n and B ≥ ‖t‖₂ ≥ P/√n, so for a few terms the cap is about as small, and cheaper.
  return arithmetic.valuesOnly
    ? 0
    : new SumBound(arithmetic).radius(sumTotals(terms, arithmetic, terms.length > 2 ? 'bins' : 'cap'));
}

export function sum(terms: Float64Array): number {
  let total = 0;
  for (let i = 0; i < terms.length; i++) total += terms[i];
  return total;
}

export function totalSize(terms: Float64Array): number {
  let size = 0;
  for (let i = 0; i < terms.length; i++) size += Math.abs(terms[i]);
  return size;
}
