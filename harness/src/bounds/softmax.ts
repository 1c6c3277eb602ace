import { FORMATS } from '../dtype.ts';
import type { Bounded } from '../expected.ts';
import { type Arithmetic, formatOf } from '../precision.ts';
import { accumulatorError, expError, exponentRadius, overflowsAccumulator, QUOTIENT_ERROR } from './functions.ts';
import { radiusOfTotals, sum } from './sum.ts';
import { type Columns, type MeanTotals, sumTotals } from './sum-totals.ts';
import { flushRadius, operandRounding, roundingTo, spreadOfRoundings, spreadOfSigns, TINY, U } from './units.ts';

/** A softmax, with the errors that move weight between elements kept apart from the one that scales them all. */
export interface SoftmaxWeights {
  readonly weights: Float64Array;
  /** How far each weight may be off before the kernel divides by their total. */
  readonly radii: Float64Array;
  /** The least and the most that those errors may make of the total, which is 1. */
  readonly leastTotal: number;
  readonly mostTotal: number;
  /** Relative, and common to all weights: summing them and dividing. Infinite where nothing can be promised. */
  readonly sharedError: number;
  /** How often an online softmax rescales what it has summed. */
  readonly rescales: number;
  /** Relative: what merging splits by their log-sum-exps may do to a weighted mean. */
  readonly mergingError: number;
  /** Σ exp(score − the largest score). */
  readonly total: number;
  /** The element with the largest score. */
  readonly top: number;
  /**
   * 1, or less where the top element has nearly all the weight. Its exponential and the total are then 1, which no format
   * rounds and no rescale touches, and what is added to them loses no more than itself.
   */
  readonly contested: number;
}

/** Up to this many terms, the cap on a sum's error is small beside that of the exponentials, and far cheaper. */
const FEW_TERMS = 32;

/** How often the running maximum rises, walking forward or backward, whichever is more. */
function countRises(scores: Float64Array): number {
  let forward = 0;
  let backward = 0;
  let fromStart = -Infinity;
  let fromEnd = -Infinity;
  for (let i = 0, j = scores.length - 1; j >= 0; i++, j--) {
    if (scores[i] > fromStart) forward++;
    if (scores[j] > fromEnd) backward++;
    fromStart = Math.max(fromStart, scores[i]);
    fromEnd = Math.max(fromEnd, scores[j]);
  }
  return Math.max(forward, backward);
}

/**
 * Splits merged by log-sum-exp round largestScore + log(total), which never errs by more than its second term.
 * No division follows their last exponential, so its error does not cancel either.
 */
function errorOfMerging(largestScore: number, total: number): number {
  const logarithm = Math.log(total);
  return 2 * Math.min(U * Math.abs(largestScore), logarithm) + expError(logarithm);
}

/** The softmax of scores known to within `scoreRadii`. −∞ masks a score; at least one must be finite. */
export function softmaxWeights(scores: Float64Array, scoreRadii: Float64Array, arithmetic: Arithmetic): SoftmaxWeights {
  let largestScore = -Infinity;
  for (let i = 0; i < scores.length; i++) largestScore = Math.max(largestScore, scores[i]);
  const weights = new Float64Array(scores.length);
  for (let i = 0; i < scores.length; i++) weights[i] = Math.exp(scores[i] - largestScore);
  const total = sum(weights);
  for (let i = 0; i < scores.length; i++) weights[i] /= total;
  if (arithmetic.valuesOnly)
    return {
      weights,
      radii: scoreRadii,
      leastTotal: 1,
      mostTotal: 1,
      sharedError: 0,
      rescales: 0,
      mergingError: 0,
      total,
      top: 0,
      contested: 1,
    };

  const rescales = countRises(scores);
  const top = scores.indexOf(largestScore);
  // Scaling rounds a score twice. Its exponential is off as `expError` says, and each rescale is one more of them.
  // A declared format may hold its difference from the largest, unless that is 0.
  const { relative, floor, flushBelow } = operandRounding(arithmetic);
  const byDifference = 8 * U + (largestScore === 0 ? 0 : relative);
  const shiftOf = (i: number): number =>
    exponentRadius(scores[i], scoreRadii[i], arithmetic) +
    2 * U * Math.abs(scores[i]) +
    byDifference * (largestScore - scores[i]) +
    8 * U * (1 + rescales);
  // Only differences count. If the top score is very uncertain it is held still, and the others move by that much more.
  const held = shiftOf(top) > 1 ? shiftOf(top) : 0;
  const radii = new Float64Array(scores.length);
  let leastTotal = 0;
  for (let i = 0; i < scores.length; i++) {
    if (scores[i] === -Infinity) continue;
    const shift = i === top ? shiftOf(i) - held : shiftOf(i) + held;
    const growth = Math.exp(shift);
    // A weight that is zero even in float64 may still grow.
    const grown = shift < 1 ? weights[i] * growth : Math.exp(scores[i] - largestScore + shift) / total;
    radii[i] = grown - weights[i];
    leastTotal += weights[i] / growth;
  }
  const ofWeights = sumTotals(weights, arithmetic, weights.length > FEW_TERMS ? 'bins' : 'cap');
  const summing = radiusOfTotals(ofWeights, arithmetic) + rescales * accumulatorError(arithmetic);
  // Exponentials may be rounded to the declared format before they are summed.
  let flushed = 0;
  if (flushBelow > 0) {
    for (let i = 0; i < scores.length; i++) flushed += flushRadius(weights[i] * total, flushBelow, radii[i] * total);
  }
  const mostTotal = 1 + sum(radii);
  const others = Math.max(mostTotal - weights[top] - radii[top], 0);
  const contested = Math.min(1, (2 * others) / Math.max(relative, accumulatorError(arithmetic)));
  const rounded =
    arithmetic.accumulate === 'f32' ? summing + contested * relative : contested * (summing + relative) + 2 * U;
  const totalError = rounded + (floor * scores.length + flushed) / total;
  const isLost = held === Infinity || !(totalError < 1);
  const isUnbounded = isLost || overflowsAccumulator(total * (1 + totalError), arithmetic);
  const sharedError = isUnbounded ? Infinity : totalError / (1 - totalError) + QUOTIENT_ERROR;
  return {
    weights,
    radii,
    leastTotal,
    mostTotal,
    sharedError,
    rescales,
    // Where rounding blurs the scores, the kernel's own total may be any.
    mergingError: errorOfMerging(largestScore, mostTotal > 2 ? scores.length : total),
    total,
    top,
    contested,
  };
}

/** The whole radius of one weight of a softmax. */
export function weightRadius(softmax: SoftmaxWeights, index: number): number {
  const { weights, radii, leastTotal, mostTotal, sharedError } = softmax;
  if (sharedError === Infinity) return Infinity;
  const weight = weights[index];
  const above = ((weight + radii[index]) / leastTotal) * (1 + sharedError) - weight;
  const below = weight - ((weight - radii[index]) / mostTotal) * (1 - sharedError);
  // No weight leaves the range from 0 to 1 by more than that error. Subnormal exponentials and quotients may be flushed.
  const furthest = Math.max(1 + sharedError - weight, weight);
  return (mostTotal === Infinity ? furthest : Math.min(Math.max(above, below), furthest)) + 2 * TINY;
}

/** A kernel may take 3·ln 2 more than the maximum off, to keep f16 sums in range. Its weights underflow that much sooner. */
const MAXIMUM_OFFSET = 8;

/**
 * Σ weight·value over these keys, and its radius, for each column: into `y`, from `at` on. Weight that moves between elements matters only
 * as far as their values differ from the mean, and never takes it past the furthest value. Under `independent`, the
 * values were drawn apart from the scores, so those differences have either sign whatever the scores' errors are.
 */
export function weightedMeans(
  y: Bounded,
  at: number,
  softmax: SoftmaxWeights,
  keys: Int32Array,
  columns: Columns,
  arithmetic: Arithmetic,
): void {
  const { weights, radii, leastTotal, mostTotal, sharedError, rescales, mergingError, total, top, contested } = softmax;
  const ofWeights = operandRounding(arithmetic);
  const ofValues = roundingTo(formatOf(arithmetic, 'weights'), arithmetic);
  // Each weight is rounded. So is each value, or else each split's result before the merge.
  const relative = ofWeights.relative + Math.max(ofWeights.relative, ofValues.relative);
  const floor = Math.max(MAXIMUM_OFFSET * ofWeights.floor, ofValues.floor);
  const flushBelow = Math.max(MAXIMUM_OFFSET * ofWeights.flushBelow, ofValues.flushBelow);
  const cancels = arithmetic.independent && relative > 0;
  const ofSums = accumulatorError(arithmetic);
  // A kernel that divides last sums the terms with the largest weight at 1.
  const mostTermSizes = FORMATS[arithmetic.accumulate].largest / (2 * total);

  // A flushed weight loses any value. It is smallest after the division by the total, which covers narrowing it before.
  const lostBelow =
    flushBelow > 0
      ? weights.map((weight, j) => ((weight - radii[j]) / mostTotal >= flushBelow ? flushBelow : Infinity))
      : undefined;

  const radiusOf = (totals: MeanTotals, topTerm: number): number => {
    const { mean, furthest, valueSizes, terms } = totals;
    if (sharedError === Infinity || terms.size > mostTermSizes) return Infinity;
    const moves = Math.min(
      totals.moved,
      cancels ? spreadOfSigns(arithmetic) * Math.sqrt(totals.movedSquares) : Infinity,
    );
    // Weight that has moved all the way takes its roundings along.
    const moved =
      moves <= furthest * leastTotal
        ? moves / leastTotal
        : furthest * (1 + sharedError + relative + terms.count * ofSums);
    const likelySize = cancels ? spreadOfRoundings(arithmetic) * Math.sqrt(terms.squares) + Math.abs(mean) : Infinity;
    const rounded = relative * Math.min(terms.size, likelySize);
    const rescaled = rescales * ofSums * (terms.size - (1 - contested) * Math.abs(topTerm));
    const scaled = Math.abs(mean) * (sharedError + mergingError);
    const underflow = floor * (1 + valueSizes) + 2 * TINY * (terms.count + valueSizes);
    const radius = moved + scaled + radiusOfTotals(terms, arithmetic) + rescaled + rounded + underflow;
    return flushBelow === 0 ? radius : radius + totals.flushed + flushRadius(mean, flushBelow, radius);
  };

  const hasRandomSigns = arithmetic.independent && columns.hasEitherSign && arithmetic.accumulate === 'f32';
  const rule = weights.length <= FEW_TERMS ? 'cap' : hasRandomSigns ? 'signs' : 'bins';
  const totalsAt = columns.weigh({ keys, weights, radii, lostBelow }, arithmetic, rule);
  for (let column = 0; column < columns.width; column++) {
    const totals = totalsAt(column);
    y.value[at + column] = totals.mean;
    if (arithmetic.valuesOnly) continue;
    y.radius[at + column] = radiusOf(totals, weights[top] * columns.valueAt(column, keys[top]));
  }
}

/**
 * How far a kernel's softmax may add up from 1, whatever rounding has made of its scores: by the errors of the total and
 * the quotients, and by those of differences that an online softmax takes twice, whose weighted size is below ln n.
 */
export function softmaxTotalRadius(count: number, largestSize: number, arithmetic: Arithmetic): number {
  const { relative, floor, flushBelow } = operandRounding(arithmetic);
  const ofStep = Math.max(relative, accumulatorError(arithmetic)) + 8 * U;
  const summed = 2 * count * (accumulatorError(arithmetic) + 8 * U + floor + flushBelow);
  return Math.expm1(summed + ofStep * (4 + 4 * Math.log(count)) + errorOfMerging(largestSize, count));
}
