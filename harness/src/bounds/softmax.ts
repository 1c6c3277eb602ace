import { FORMATS } from '../dtype.ts';
import { type Bounded, bounded } from '../expected.ts';
import { type Arithmetic, formatOf } from '../precision.ts';
import { accumulatorError, expError, overflowsAccumulator, QUOTIENT_ERROR } from './functions.ts';
import { SumBound, sum } from './sum.ts';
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
    if (scores[i] > fromStart) {
      fromStart = scores[i];
      forward++;
    }
    if (scores[j] > fromEnd) {
      fromEnd = scores[j];
      backward++;
    }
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

/** Most shifts are tiny. Below 2⁻¹⁰ the series is as exact as `Math.exp`, and several times as fast. */
function expOfSmall(x: number): number {
  return x < 2 ** -10 ? 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24)))) : Math.exp(x);
}

/** The softmax of scores known to within `scoreRadii`. −∞ masks a score; at least one must be finite. It fills `room`. */
export function softmaxWeights(
  scores: Float64Array,
  scoreRadii: Float64Array,
  arithmetic: Arithmetic,
  room = bounded(scores.length),
): SoftmaxWeights {
  const { value: weights, radius: radii } = room;
  let largestScore = -Infinity;
  for (let i = 0; i < scores.length; i++) largestScore = Math.max(largestScore, scores[i]);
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
  // As in `exponentRadius`, a score is off by at least one rounding to the declared format.
  for (let i = 0; i < scores.length; i++) {
    const size = Math.abs(scores[i]);
    const ofScore = relative > 0 ? Math.max(scoreRadii[i], relative * size) : scoreRadii[i];
    radii[i] = ofScore + 2 * U * size + byDifference * (largestScore - scores[i]) + 8 * U * (1 + rescales);
  }
  // Only differences count. If the top score is very uncertain it is held still, and the others move by that much more.
  const held = radii[top] > 1 ? radii[top] : 0;
  let leastTotal = 0;
  for (let i = 0; i < scores.length; i++) {
    const shift = scores[i] === -Infinity ? 0 : i === top ? radii[i] - held : radii[i] + held;
    const growth = expOfSmall(shift);
    // A weight that is zero even in float64 may still grow.
    const grown = shift < 1 ? weights[i] * growth : Math.exp(scores[i] - largestScore + shift) / total;
    radii[i] = grown - weights[i];
    leastTotal += weights[i] / growth;
  }
  const ofWeights = sumTotals(weights, arithmetic, weights.length > FEW_TERMS ? 'bins' : 'cap');
  const summing = new SumBound(arithmetic).radius(ofWeights) + rescales * accumulatorError(arithmetic);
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
 * Σ weight·value, and its radius. Weight that moves between elements matters only as far as their values differ from the
 * mean, and never takes it past the furthest value. Under `independent`, the values were drawn apart from the scores, so
 * those differences have either sign whatever the scores' errors are.
 */
export class WeightedMeans {
  private readonly arithmetic: Arithmetic;
  private readonly sums: SumBound;
  private readonly relative: number;
  private readonly floor: number;
  private readonly flushBelow: number;
  private readonly cancels: boolean;
  private readonly spreadOfSigns: number;
  private readonly spreadOfRoundings: number;
  private readonly ofSums: number;
  private readonly largest: number;

  constructor(arithmetic: Arithmetic) {
    const ofWeights = operandRounding(arithmetic);
    const ofValues = roundingTo(formatOf(arithmetic, 'weights'), arithmetic);
    this.arithmetic = arithmetic;
    this.sums = new SumBound(arithmetic);
    // Each weight is rounded. So is each value, or else each split's result before the merge.
    this.relative = ofWeights.relative + Math.max(ofWeights.relative, ofValues.relative);
    this.floor = Math.max(MAXIMUM_OFFSET * ofWeights.floor, ofValues.floor);
    this.flushBelow = Math.max(MAXIMUM_OFFSET * ofWeights.flushBelow, ofValues.flushBelow);
    this.cancels = arithmetic.independent && this.relative > 0;
    this.spreadOfSigns = spreadOfSigns(arithmetic);
    this.spreadOfRoundings = spreadOfRoundings(arithmetic);
    this.ofSums = accumulatorError(arithmetic);
    this.largest = FORMATS[arithmetic.accumulate].largest;
  }

  /** Over these keys, for each column: into `y`, from `at` on. */
  write(y: Bounded, at: number, softmax: SoftmaxWeights, keys: Int32Array, columns: Columns): void {
    const { weights, radii, mostTotal, top } = softmax;
    const { arithmetic, flushBelow } = this;
    const { independent, accumulate, valuesOnly } = arithmetic;
    // A flushed weight loses any value. It is smallest after the division by the total, which covers narrowing it before.
    const lostBelow =
      flushBelow > 0
        ? weights.map((weight, j) => ((weight - radii[j]) / mostTotal >= flushBelow ? flushBelow : Infinity))
        : undefined;
    const hasRandomSigns = independent && columns.hasEitherSign && accumulate === 'f32';
    const rule = weights.length <= FEW_TERMS ? 'cap' : hasRandomSigns ? 'signs' : 'bins';
    const totals = columns.weigh({ keys, weights, radii, lostBelow }, arithmetic, rule);
    for (let column = 0; column < columns.width; column++) y.value[at + column] = totals.select(column).mean;
    if (!valuesOnly) this.writeRadii(y.radius, at, softmax, totals, columns, keys[top]);
  }

  private writeRadii(
    radii: Float64Array,
    at: number,
    softmax: SoftmaxWeights,
    totals: MeanTotals,
    columns: Columns,
    topKey: number,
  ): void {
    const { weights, top, leastTotal, sharedError, rescales, mergingError, total, contested } = softmax;
    const { relative, floor, flushBelow, cancels, ofSums } = this;
    // A kernel that divides last sums the terms with the largest weight at 1.
    const mostTermSizes = this.largest / (2 * total);
    for (let column = 0; column < columns.width; column++) {
      const { mean, furthest, valueSizes, count, size } = totals.select(column);
      if (sharedError === Infinity || size > mostTermSizes) {
        radii[at + column] = Infinity;
        continue;
      }
      const moves = Math.min(totals.moved, cancels ? this.spreadOfSigns * Math.sqrt(totals.movedSquares) : Infinity);
      // Weight that has moved all the way takes its roundings along.
      const moved =
        moves <= furthest * leastTotal ? moves / leastTotal : furthest * (1 + sharedError + relative + count * ofSums);
      const likelySize = cancels ? this.spreadOfRoundings * Math.sqrt(totals.squares) + Math.abs(mean) : Infinity;
      const rounded = relative * Math.min(size, likelySize);
      const uncontested =
        contested === 1 ? 0 : (1 - contested) * Math.abs(weights[top] * columns.valueAt(column, topKey));
      const rescaled = rescales * ofSums * (size - uncontested);
      const scaled = Math.abs(mean) * (sharedError + mergingError);
      const underflow = floor * (1 + valueSizes) + 2 * TINY * (count + valueSizes);
      const radius = moved + scaled + this.sums.radius(totals) + rescaled + rounded + underflow;
      radii[at + column] = flushBelow === 0 ? radius : radius + totals.flushed + flushRadius(mean, flushBelow, radius);
    }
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
