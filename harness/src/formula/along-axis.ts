/** The steps that work along an axis, a row at a time. */
import { accumulatorError, overflowsAccumulator, QUOTIENT_ERROR } from '../bounds/functions.ts';
import { softmaxWeights, weightRadius } from '../bounds/softmax.ts';
import { sum, sumRadius, totalSize, worstSumRadius } from '../bounds/sum.ts';
import { flushRadius, isPowerOfTwo, operandRounding, sumsFlushBelow, TINY, U } from '../bounds/units.ts';
import { elementCount } from '../dtype.ts';
import { type Bounded, bounded, type Expected } from '../expected.ts';
import type { StepContext } from './context.ts';
import { readRow } from './rows.ts';
import { type AlongAxis, behindViews, type Step } from './step.ts';

/** Writes what one row gives into `y`, from `at` on. */
type RowRule = (y: Bounded, at: number, row: Bounded, context: StepContext, step: Step) => void;

function largestOf(values: Float64Array): number {
  let largest = -Infinity;
  for (let i = 0; i < values.length; i++) largest = Math.max(largest, values[i]);
  return largest;
}

const addUp: RowRule = (y, at, row, { holding, role, isExactProbe }, { kind, args }) => {
  const { arithmetic } = holding;
  const terms = row.value;
  const total = sum(terms);
  const divisor = kind === 'mean' ? terms.length : 1;
  y.value[at] = total / divisor;
  if (arithmetic.valuesOnly) return;
  const size = totalSize(terms);
  const carried = sum(row.radius) * (1 + terms.length * accumulatorError(arithmetic));
  if (isExactProbe && carried === 0 && size * role.headroom <= holding.maxWholeSum) {
    y.radius[at] = holding.isWhole(total * role.headroom) ? 0 : holding.resultRadius(size, 0);
    return;
  }
  // The sharper rule fails on ramps, and on whole numbers that share a fraction. These terms are neither.
  const isScattered = arithmetic.independent || ['square', 'exp'].includes(behindViews(args[0]).kind);
  const summed = carried + (isScattered ? sumRadius : worstSumRadius)(terms, arithmetic);
  // A factor that is moved inside the sum rounds each term.
  const rounded = (role.factor === undefined ? Math.abs(total) : size) / divisor;
  const radius = summed / divisor + rounded * (kind === 'mean' ? QUOTIENT_ERROR : 2 * U) + TINY;
  const flushed = kind === 'mean' ? flushRadius(total / divisor, sumsFlushBelow(arithmetic), radius) : 0;
  const overflows = overflowsAccumulator((size + Math.abs(total)) / 2 + summed, arithmetic);
  const isPower = isPowerOfTwo(divisor) && isPowerOfTwo(size) && carried === 0 && holding.isNearPower(rounded, radius);
  y.radius[at] = overflows ? Infinity : radius + flushed + (isPower ? 0.5 : 1) * holding.resultRadius(rounded, radius);
};

const RULES: Readonly<Record<AlongAxis, RowRule>> = {
  sum: addUp,
  mean: addUp,
  amax(y, at, { value, radius }) {
    y.value[at] = largestOf(value);
    // It can fall no further than it can rise: by the radius of the largest element.
    if (Number.isFinite(y.value[at])) y.radius[at] = largestOf(value.map((each, i) => each + radius[i])) - y.value[at];
  },
  softmax(y, at, { value, radius }, { holding, isRoundedByStore }, { isSafe }) {
    if (isSafe && largestOf(value) === -Infinity) return;
    const softmax = softmaxWeights(value, radius, holding.arithmetic);
    y.value.set(softmax.weights, at);
    if (holding.arithmetic.valuesOnly) return;
    for (let i = 0; i < value.length; i++) {
      const own = weightRadius(softmax, i);
      // A declared format may hold the exponential, and the quotient. Just below 1, two steps are one relative rounding.
      const roundings = 1 + (isRoundedByStore ? 0 : i === softmax.top ? softmax.contested : 1);
      y.radius[at + i] = own + roundings * holding.resultRadius(softmax.weights[i], Math.min(own, 1));
    }
  },
  logsumexp(y, at, { value, radius }, { holding }) {
    const largest = largestOf(value);
    const { total, leastTotal, mostTotal, sharedError, contested } = softmaxWeights(value, radius, holding.arithmetic);
    y.value[at] = Number.isFinite(largest) ? largest + Math.log(total) : largest;
    if (!Number.isFinite(largest)) return;
    // `softmaxWeights` may hold the largest score still, which here moves the result. `log` is off by 8u·(1 + |log|).
    const moved = Math.max(Math.log(mostTotal), -Math.log(leastTotal)) + radius[value.indexOf(largest)] + sharedError;
    const size = Math.abs(largest) + Math.log(total);
    // An exponential that is only as good as the declared format need not give 1 for the top score. A quotient cancels
    // that, so `sharedError` has just the contested share of it. A logarithm keeps the rest too.
    const ofTop = (1 - contested) * operandRounding(holding.arithmetic).relative;
    const own = moved + ofTop + 8 * U * (1 + size);
    y.radius[at] = own + 2 * holding.resultRadius(size, own);
  },
  // In any order of a scan, each of the i additions behind an element errs by one rounding of Σ|t| at most.
  cumsum(y, at, { value, radius }, { holding, role, isExactProbe }) {
    const { arithmetic } = holding;
    for (let i = 0, total = 0, size = 0, carried = 0; i < value.length; i++) {
      total += value[i];
      size += Math.abs(value[i]);
      carried += radius[i];
      y.value[at + i] = total;
      const isExact = isExactProbe && carried === 0 && size * role.headroom <= holding.maxWholeSum;
      if (isExact && holding.isWhole(total * role.headroom)) continue;
      const own = carried + (i + 2) * (accumulatorError(arithmetic) * (size + carried) + holding.sumFloor);
      y.radius[at + i] = overflowsAccumulator(size, arithmetic) ? Infinity : own + holding.resultRadius(size, own);
    }
  },
};

export function isAlongAxis(kind: string): kind is AlongAxis {
  return kind in RULES;
}

export function evaluateAlongAxis(step: Step, kind: AlongAxis, context: StepContext): Expected {
  const [terms] = step.args;
  // Counts and indices are exact.
  const onIndices = step.isInteger && !context.stored(terms).radius;
  const { value, radius, starts, length, stride } = onIndices ? context.stored(terms) : context.loaded(terms);
  const y = bounded(elementCount(step.shape));
  const row = bounded(length);
  const width = y.value.length / starts.length;
  for (let index = 0; index < starts.length; index++) {
    readRow(value, starts[index], stride, row.value);
    if (radius) readRow(radius, starts[index], stride, row.radius);
    RULES[kind](y, index * width, row, context, step);
    if (radius && row.radius.includes(Infinity)) y.radius.fill(Infinity, index * width, (index + 1) * width);
  }
  return radius ? y : { value: y.value };
}
