import { FORMATS } from '../dtype.ts';
import type { Arithmetic } from '../precision.ts';
import { sumsFlushBelow, truncatesSums } from './units.ts';

const ZERO_IN_F32 = 2 ** -160;
const LANE_COUNTS = [1, 4, 32];
/** 2³² over the golden ratio: its multiples spread neighbouring numbers evenly. */
const GOLDEN_HASH = 0x9e3779b9;

/** B: how large a partial sum gets, in order or in interleaved lanes, plus ‖t‖₂ for the orders not walked. */
function partialSumSize(terms: Float64Array): number {
  let squares = 0;
  for (let i = 0; i < terms.length; i++) squares += terms[i] * terms[i];
  let widestSwing = 0;
  for (const lanes of LANE_COUNTS) {
    for (let lane = 0; lane < Math.min(lanes, terms.length); lane++) {
      let sum = 0;
      let highest = 0;
      let lowest = 0;
      for (let i = lane; i < terms.length; i += lanes) {
        sum += terms[i];
        if (sum > highest) highest = sum;
        if (sum < lowest) lowest = sum;
      }
      widestSwing = Math.max(widestSwing, highest - lowest);
    }
  }
  return Math.sqrt(squares) + widestSwing;
}

/** An open hash table of bins, which every sum reuses: sorting them took most of a norm's time. */
let bins = new Int32Array(0);
let occupants = new Int32Array(0);

/**
 * N: terms that share a bin round alike, so their errors add up instead of cancelling. It is the sum over the bins of
 * their occupants squared. No term is larger than B, so a bin's number fits 32 bits.
 */
function correlatedCount(terms: Float64Array, binWidth: number): number {
  const spareBits = Math.clz32(2 * terms.length);
  const slots = 2 ** (32 - spareBits);
  if (bins.length < slots) [bins, occupants] = [new Int32Array(slots), new Int32Array(slots)];
  occupants.fill(0, 0, slots);
  let total = 0;
  for (let i = 0; i < terms.length; i++) {
    if (terms[i] === 0) continue;
    const bin = Math.floor(terms[i] / binWidth) | 0;
    let slot = Math.imul(bin, GOLDEN_HASH) >>> spareBits;
    while (occupants[slot] > 0 && bins[slot] !== bin) slot = (slot + 1) & (slots - 1);
    bins[slot] = bin;
    // One more occupant takes k² to (k + 1)².
    total += 2 * occupants[slot] + 1;
    occupants[slot]++;
  }
  return total;
}

/**
 * An f16 accumulator rounds on a fixed grid below its smallest normal value, and on a GPU may flush there. A flush loses
 * less than that value, and no more than the terms in it, which no other flush can lose again: Σ min(|t|, 2⁻¹⁴) in all.
 */
function underflowRadius(terms: Float64Array, arithmetic: Arithmetic): number {
  if (arithmetic.accumulate !== 'f16') return 0;
  const flushBelow = sumsFlushBelow(arithmetic);
  return terms.reduce((total, term) => total + Math.min(Math.abs(term), flushBelow), terms.length * 2 ** -24);
}

/** Truncation errs in one direction, by up to an ulp of the partial sum at each step. */
function truncatedRadius(terms: Float64Array, { accumulate }: Arithmetic): number {
  // Adding a zero never rounds, which keeps sparse probes sharp. Only a narrow accumulator is worth counting them.
  const count = accumulate === 'f32' ? terms.length : terms.filter((term) => Math.abs(term) > ZERO_IN_F32).length;
  return 2 * count * FORMATS[accumulate].roundoff * partialSumSize(terms);
}

/**
 * The cap: a bound on the error of a sum, in any order and for any terms, with one rounding of each term included.
 * No partial sum exceeds P, the larger of the positive and the negative total, so one addition errs by at most u·P,
 * and never by more than the term itself.
 */
export function worstSumRadius(terms: Float64Array, arithmetic: Arithmetic): number {
  if (arithmetic.valuesOnly) return 0;
  const { roundoff } = FORMATS[arithmetic.accumulate];
  let positive = 0;
  let negative = 0;
  for (let i = 0; i < terms.length; i++) {
    if (terms[i] > 0) positive += terms[i];
    else negative -= terms[i];
  }
  const step = roundoff * Math.max(positive, negative);
  let cap = 0;
  for (let i = 0; i < terms.length; i++) cap += 2 * Math.min(Math.abs(terms[i]), step);
  // There is one addition fewer than terms, which matters where one term is nearly all of a narrow sum.
  if (arithmetic.accumulate !== 'f32') cap -= Math.min(cap / 2, step);
  const truncated = truncatesSums(arithmetic) ? truncatedRadius(terms, arithmetic) : 0;
  return Math.max(cap, truncated) + underflowRadius(terms, arithmetic);
}

/**
 * R(t) = min(cap, 3·√N·u·B): the error of a sum whose roundings mostly cancel.
 * Ramps, and integers that share one fraction, round alike without sharing a bin: they need `worstSumRadius`.
 */
export function sumRadius(terms: Float64Array, arithmetic: Arithmetic): number {
  const cap = worstSumRadius(terms, arithmetic);
  // N ≥ n and B ≥ ‖t‖₂ ≥ P/√n, so for a few terms the cap is about as small, and cheaper.
  if (cap === 0 || terms.length <= 2 || truncatesSums(arithmetic)) return cap;
  const step = FORMATS[arithmetic.accumulate].roundoff * partialSumSize(terms);
  if (!(step > 0)) return cap;
  const likely = 3 * Math.sqrt(correlatedCount(terms, 2 * step)) * step;
  return Math.min(cap, likely + underflowRadius(terms, arithmetic));
}

export function sum(terms: Float64Array): number {
  let total = 0;
  for (let i = 0; i < terms.length; i++) total += terms[i];
  return total;
}
