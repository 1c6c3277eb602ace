/** The known fault of a variance as E[x²] − E[x]². */
import { type FormulaFault, sum, U, valuesOf } from '@opdiff/harness/spec';
import { rowOf } from '../rows.ts';
import type { LayerNorm } from './layer-norm.ts';

const meanOf = (terms: Float64Array): number => sum(terms) / terms.length;

/** The factor that takes `right` nearest to `got`. */
function fittedFactor(got: Float64Array, right: Float64Array): number {
  return sum(right.map((element, i) => element * got[i])) / (sum(right.map((element) => element ** 2)) || 1);
}

/** What a wrong variance does to a row. With `fitted`, the factor nearest to that which rounding can explain. */
function factorOf(x: Float64Array, eps: number, fitted?: number): number {
  const [mean, meanSquare] = [meanOf(x), meanOf(x.map((element) => element ** 2))];
  const right = meanOf(x.map((element) => (element - mean) ** 2)) + eps;
  if (fitted === undefined) {
    // With exact sums, this is the least that f32 does to the formula.
    const variance = Math.fround(meanSquare) - Math.fround(Math.fround(mean) ** 2);
    return Math.sqrt(right / (Math.max(variance, 0) + eps));
  }
  // The sum of squares rounds once for each term, and the squared mean twice as much.
  const reach = 3 * (x.length + 2) * U * meanSquare;
  if (!Number.isFinite(fitted)) return reach >= right ? Number.NaN : 1;
  return Math.sqrt(right / Math.min(Math.max(right / fitted ** 2, right - reach), right + reach));
}

/** Its error depends on the order of the sums, so a diagnosis reads each row's variance off the kernel's own output. */
export const VARIANCE_IN_ONE_PASS: FormulaFault<LayerNorm> = {
  name: 'variance-in-one-pass',
  // A mean that is held in 16 bits, as a kernel may declare, moves the result further than this does.
  class: 'precision',
  looksLike: 'the variance is E[x²] − E[x]², which cancels where the mean is far from zero',
  outputs({ inputs, params: { rows, cols, eps }, got, reference }) {
    const { value, radius } = reference().y;
    const [x, bias] = [valuesOf(inputs.x), inputs.bias ? valuesOf(inputs.bias) : new Float64Array(cols)];
    const unbiased = (y: Float64Array, row: number): Float64Array =>
      rowOf(y, row, cols).map((element, col) => element - bias[col]);
    const theirs = got && valuesOf(got.y);
    for (let row = 0; row < rows; row++) {
      const right = unbiased(value, row);
      const factor = factorOf(rowOf(x, row, cols), eps, theirs && fittedFactor(unbiased(theirs, row), right));
      for (let col = 0, at = row * cols; col < cols; col++, at++) {
        value[at] = right[col] * factor + bias[col];
        if (radius !== undefined) radius[at] = Number.isNaN(factor) ? 0 : radius[at] * Math.max(factor, 1);
      }
    }
    return { y: { value, radius } };
  },
};
