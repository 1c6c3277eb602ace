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
export function radiusOfTotals(totals: SumTotals, arithmetic: Arithmetic): number {
  const { count, reach, capped, flushable, nonzeros, partialSize, correlated } = totals;
  const { accumulate } = arithmetic;
  const { roundoff } = FORMATS[accumulate];
  // There is one addition fewer than terms, which matters where one term is nearly all of a narrow sum.
  const cap = 2 * capped - (accumulate === 'f32' ? 0 : Math.min(capped, roundoff * reach));
  // An f16 accumulator rounds on a fixed grid below its smallest normal value, and on a GPU may flush there. A flush loses
  // less than that value, and no more than the terms in it, which no other flush can lose again.
  const underflow = accumulate === 'f16' ? flushable + count * 2 ** -24 : 0;
  if (truncatesSums(arithmetic)) {
    // Truncation errs in one direction, by up to an ulp of the partial sum at each step. Adding a zero never rounds.
    const additions = accumulate === 'f32' ? count : nonzeros;
    return Math.max(cap, 2 * additions * roundoff * partialSize) + underflow;
  }
  const likely = correlated < Infinity ? 3 * Math.sqrt(correlated) * roundoff * partialSize : Infinity;
  return Math.min(cap, likely) + underflow;
}

/** The cap: a bound on the error of any sum. */
export function worstSumRadius(terms: Float64Array, arithmetic: Arithmetic): number {
  return arithmetic.valuesOnly ? 0 : radiusOfTotals(sumTotals(terms, arithmetic, 'cap'), arithmetic);
}

/**
 * R(t): the error of a sum whose roundings mostly cancel.
 * Ramps, and integers that share one fraction, round alike without sharing a bin: they need `worstSumRadius`.
 */
export function sumRadius(terms: Float64Array, arithmetic: Arithmetic): number {
  // N ≥ n and B ≥ ‖t‖₂ ≥ P/√n, so for a few terms the cap is about as small, and cheaper.
  return arithmetic.valuesOnly
    ? 0
    : radiusOfTotals(sumTotals(terms, arithmetic, terms.length > 2 ? 'bins' : 'cap'), arithmetic);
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
