/** What the norms share: each divides a row by a root of the sum of its squares. */
import type { Arithmetic, Bounded, FloatType, ParamsOf } from '@opdiff/harness/spec';
import {
  accumulatorError,
  bounded,
  flushRadius,
  inverseRootError,
  narrowedRadius,
  operandRadius,
  overflowsAccumulator,
  productRadius,
  QUOTIENT_ERROR,
  real,
  size,
  sum,
  sumRadius,
  sumsFlushBelow,
  TINY,
} from '@opdiff/harness/spec';

export const NORM_SIZES = {
  rows: size('rows', { default: 3, drawUpTo: 20, typical: [1] }),
  cols: size('elements of a row', { default: 65, drawUpTo: 1100, typical: [64, 128, 256, 1024, 4096] }),
};

export const EPS = real('keeps the divisor above zero', {
  default: 1e-6,
  draws: [1e-5, 1e-3, 0.25],
  range: 'not negative',
});

export type NormParams = ParamsOf<typeof NORM_SIZES> & { readonly eps: number; readonly act_type: FloatType };

/** The square of what a row is divided by, from the sum of its squares. It never falls as that sum rises. */
export type SquaredDivisor = (squares: number) => number;

export function rootMeanSquare({ cols, eps }: NormParams): SquaredDivisor {
  return (squares) => squares / cols + eps;
}

/** The relative error of the factor that scales a row. */
function factorError(
  row: Float64Array,
  squares: Float64Array,
  divisor: SquaredDivisor,
  arithmetic: Arithmetic,
): number {
  const total = sum(squares);
  let radius = sumRadius(squares, arithmetic);
  for (let i = 0; i < row.length; i++) {
    const rounding = operandRadius(row[i], arithmetic);
    radius += rounding * (2 * Math.abs(row[i]) + rounding) + TINY;
  }
  if (overflowsAccumulator(total + radius, arithmetic)) return Infinity;
  const squared = divisor(total);
  const moved = Math.max(divisor(total + radius) - squared, squared - divisor(Math.max(total - radius, 0)));
  // Taking the mean is a quotient; eps and its addition round once each.
  // The mean may be flushed. eps may not: without it a row of zeros gives NaN.
  const flushed = flushRadius(squared - divisor(0), sumsFlushBelow(arithmetic), moved);
  return inverseRootError(squared, moved + flushed + squared * (QUOTIENT_ERROR + 2 * accumulatorError(arithmetic)));
}

export function normalizeRows(x: Float64Array, cols: number, divisor: SquaredDivisor, arithmetic: Arithmetic): Bounded {
  const y = bounded(x.length);
  const row = new Float64Array(cols);
  const squares = new Float64Array(cols);
  for (let start = 0; start < x.length; start += cols) {
    for (let i = 0; i < cols; i++) row[i] = x[start + i];
    for (let i = 0; i < cols; i++) squares[i] = row[i] * row[i];
    const factor = 1 / Math.sqrt(divisor(sum(squares)));
    const error = arithmetic.valuesOnly ? 0 : factorError(row, squares, divisor, arithmetic);
    const factorRadius = factor * error + narrowedRadius(factor, arithmetic, factor * error);
    for (let i = 0; i < cols; i++) {
      y.value[start + i] = row[i] * factor;
      const radius = productRadius(row[i], operandRadius(row[i], arithmetic) + TINY, factor, factorRadius);
      y.radius[start + i] = radius + narrowedRadius(y.value[start + i], arithmetic, radius);
    }
  }
  return y;
}

/** `factors` repeat if there are fewer of them, as a weight for each column does. */
export function multiplyBy({ value, radius }: Bounded, factors: Bounded, arithmetic: Arithmetic): Bounded {
  const y = bounded(value.length);
  for (let i = 0; i < value.length; i++) {
    const at = i % factors.value.length;
    y.value[i] = value[i] * factors.value[at];
    y.radius[i] =
      productRadius(value[i], radius[i], factors.value[at], factors.radius[at]) +
      narrowedRadius(y.value[i], arithmetic);
  }
  return y;
}
