/** The radius of one dot product: t are its products, n their count, and u the roundoff of its accumulator. */
import { FORMATS } from '../dtype.ts';
import { type Arithmetic, formatOf } from '../precision.ts';
import { countTerms, isExact } from './dot-exact.ts';
import type { InputVector, WeightRow } from './dot-factors.ts';
import type { Totals } from './dot-tile.ts';
import { accumulatorError } from './functions.ts';
import {
  flushRadius,
  operandRounding,
  type Rounding,
  roundingFactor,
  roundingTo,
  spreadOfRoundings,
  spreadOfSigns,
  sumsFlushBelow,
  TINY,
  truncatesSums,
  U,
} from './units.ts';

/** The terms that a kernel may add up. With weight offsets they are scale·code·x and offset·x, not their sum t. */
interface Terms {
  /** Σt */
  readonly sum: number;
  /** The total of their sizes. */
  readonly size: number;
  /** P, the larger of the positive and the negative total: no partial sum is larger. */
  readonly reach: number;
  /** How large partial sums get if the terms are independent draws: |Σt| + ‖t‖₂. */
  readonly likelyReach: number;
  /** ‖t‖₂, with the terms of the offsets, and with their sums by group. */
  readonly spread: number;
  /** |Σt|, with the offsets' own total. */
  readonly total: number;
}

/** A quantized term meets four more roundings: by the group's scale, the block's, the minimum's, and in the merge. */
const DEQUANT_ROUNDINGS = 4;
/** Decoding in a narrow format rounds the scale, its product with the code, and the sum with the offset. */
export const DECODE_ROUNDINGS = 3;
/** A q8 step comes from a division, good to 2.5 ulp or 5u, and is multiplied in twice at most. */
const STEP_ERROR = 7 * U;

/** As scale·code·x = t − offset·x, the offset terms count twice in each size, and once in each one-signed total. */
function termsOf({ sum, size, squares }: Totals, { offsets }: WeightRow, vector: InputVector): Terms {
  let offsetSum = 0;
  let offsetSize = 0;
  let offsetSquares = 0;
  for (let group = 0; group < offsets.length; group++) {
    offsetSum += offsets[group] * vector.groupSums[group];
    offsetSize += Math.abs(offsets[group]) * vector.groupSizes[group];
    offsetSquares += offsets[group] * offsets[group] * vector.groupSquares[group];
  }
  return {
    sum,
    size: size + 2 * offsetSize,
    reach: (size + Math.abs(sum)) / 2 + offsetSize,
    likelyReach: Math.abs(sum) + Math.sqrt(squares) + Math.abs(offsetSum) + Math.sqrt(offsetSquares),
    spread: Math.sqrt(squares) + 2 * Math.sqrt(offsetSquares),
    total: Math.abs(sum) + 2 * Math.abs(offsetSum),
  };
}

/**
 * What one relative rounding of every term is a share of. Those of independent draws cancel, but for what they have in
 * common, as under truncation or a shared scale: that is a share of the total.
 */
function roundedSize({ size, spread, total }: Terms, arithmetic: Arithmetic): number {
  return arithmetic.independent ? Math.min(size, spreadOfRoundings(arithmetic) * spread + total) : size;
}

/**
 * For any terms: n − 1 additions err by u·P each, and the products by 2u·P together. Truncation doubles that, to
 * 2(n + 1)·u·P. Rounding to nearest gets 2·n·u·P, which also covers twice the terms, as with offsets.
 */
function worstRadius({ reach }: Terms, count: number, roundoff: number, arithmetic: Arithmetic): number {
  return 2 * (truncatesSums(arithmetic) ? count + 1 : count) * roundoff * reach;
}

/** For independent draws: errors of either sign add up like √n, and those of truncation like n. */
function likelyRadius(terms: Terms, count: number, roundoff: number, arithmetic: Arithmetic): number {
  const deviations = arithmetic.typical && arithmetic.accumulate !== 'f32' ? 1 : 4;
  const roundings = deviations * Math.sqrt(count) + (truncatesSums(arithmetic) ? 2 * count : 0);
  // A sum of like signs grows until its spacing nears the mean term. Small terms then round away, always downward,
  // and the share that is lost grows as the square of that nearness.
  const nearness = (count * roundoff * Math.abs(terms.sum)) / terms.size;
  return roundings * roundoff * terms.likelyReach + 2 * nearness * nearness * Math.abs(terms.sum);
}

function summationRadius(terms: Terms, row: WeightRow, vector: InputVector, arithmetic: Arithmetic): number {
  const { accumulate, independent } = arithmetic;
  const { roundoff } = FORMATS[accumulate];
  // Only a narrow accumulator is worth a pass that leaves out the zeros of the row as well.
  const count = accumulate === 'f32' ? vector.nonzeros : countTerms(row, vector);
  const worst =
    worstRadius(terms, count, roundoff, arithmetic) +
    (row.quantized ? DEQUANT_ROUNDINGS * accumulatorError(arithmetic) * terms.size : 0);
  const rounding = independent ? Math.min(worst, likelyRadius(terms, count, roundoff, arithmetic)) : worst;
  // Each product and each sum may be flushed, or in f16 be rounded on the grid of its subnormals.
  const underflow = 2 * count * (accumulate === 'f16' ? 2 ** -24 : TINY);
  // As in `underflowRadius`, no term is flushed twice. With offsets there are twice as many.
  const flushed = Math.min(terms.size, (row.groupSize > 0 ? 2 : 1) * count * sumsFlushBelow(arithmetic));
  return rounding + underflow + flushed;
}

/** What a flush may take from a weight: itself, or with an offset either part or their rounded sum. */
export function weightFlushRadius(row: WeightRow, index: number, { relative, flushBelow }: Rounding): number {
  const weight = row.values[index];
  const offset = row.offsetAt(index);
  const decoding = row.quantized ? DECODE_ROUNDINGS * relative * row.sizeAt(index) : 0;
  const parts = offset === 0 ? 0 : flushRadius(weight - offset, flushBelow, decoding) + flushRadius(offset, flushBelow);
  return parts + flushRadius(weight, flushBelow, decoding);
}

/** A flushed operand takes its product with it. A block's scale is no operand: to lose that is to lose the block. */
function flushedProducts(row: WeightRow, { values }: InputVector, ofWeights: Rounding, ofInputs: Rounding): number {
  let lost = 0;
  for (let i = 0; i < values.length; i++) {
    const size = Math.abs(values[i]);
    lost += size * (size < ofInputs.flushBelow ? row.sizeAt(i) : weightFlushRadius(row, i, ofWeights));
  }
  return lost;
}

/**
 * An operand is rounded if its declared format lacks it, or flushed if it is subnormal in f32. Where neither is rounded,
 * their product still may be, which is one of the `leastRoundings`.
 */
function operandsRadius(
  terms: Terms,
  row: WeightRow,
  vector: InputVector,
  arithmetic: Arithmetic,
  leastRoundings: number,
): number {
  const format = formatOf(arithmetic, 'weights');
  const ofWeights = roundingTo(format, arithmetic);
  const ofInputs = operandRounding(arithmetic);
  const underflow = (ofWeights.floor + TINY) * vector.size;
  const flushedInputs = ofInputs.floor > 0 || vector.hasSubnormals ? (ofInputs.floor + TINY) * row.size : 0;
  if (ofWeights.relative + ofInputs.relative === 0) return underflow + flushedInputs;

  const weightRoundings = row.quantized ? DECODE_ROUNDINGS : Number(!row.isHeldBy(format));
  const inputRoundings = Number(!vector.isHeldBy(arithmetic.operands));
  const loaded = weightRoundings * ofWeights.relative + inputRoundings * ofInputs.relative;
  const relative = Math.max(loaded, leastRoundings * ofInputs.relative);
  // To second order.
  const rounded = relative * (1 + relative) * roundedSize(terms, arithmetic);
  const flushes = ofWeights.flushBelow + ofInputs.flushBelow > 0;
  return rounded + underflow + flushedInputs + (flushes ? flushedProducts(row, vector, ofWeights, ofInputs) : 0);
}

/** Each input moves to a code, and the step by one f16 rounding. */
function q8Radius(terms: Terms, row: WeightRow, errors: Float64Array, arithmetic: Arithmetic): number {
  let moved = 0;
  let squares = 0;
  for (let i = 0; i < errors.length; i++) {
    const error = errors[i] * row.sizeAt(i);
    moved += error;
    squares += error * error;
  }
  const ofCodes = arithmetic.independent ? Math.min(moved, spreadOfSigns(arithmetic) * Math.sqrt(squares)) : moved;
  const stepError = roundingFactor(arithmetic) * STEP_ERROR + roundingTo('f16', arithmetic).relative;
  return ofCodes + stepError * roundedSize(terms, arithmetic);
}

/** With `movedFactors`, a kernel may first multiply that many of the operands by some number, and round them again. */
export function dotRadius(
  totals: Totals,
  row: WeightRow,
  vector: InputVector,
  arithmetic: Arithmetic,
  movedFactors = 0,
): number {
  const terms = termsOf(totals, row, vector);
  if (terms.size === 0) return 0;
  if (terms.reach > FORMATS[arithmetic.accumulate].largest) return Infinity;
  const { q8Errors } = vector;
  if (movedFactors === 0 && isExact(row, vector, terms.reach, arithmetic)) {
    if (q8Errors === undefined) return 0;
    // A loose division leaves the step just off its power of two, and then f32 sums round after all.
    // A GPU may also take that step on to the next f16, where rounding to nearest would bring it back.
    const stepError = STEP_ERROR + (arithmetic.looseF16 ? roundingTo('f16', arithmetic).relative : 0);
    return stepError * terms.size + worstRadius(terms, countTerms(row, vector), U, arithmetic);
  }
  const ofOperands = operandsRadius(terms, row, vector, arithmetic, Math.max(movedFactors, 1));
  const radius = summationRadius(terms, row, vector, arithmetic) + ofOperands;
  return q8Errors === undefined ? radius : radius + q8Radius(terms, row, q8Errors, arithmetic);
}
