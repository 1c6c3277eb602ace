/**
 * The hot loops of the matrix reference. Each takes two rows and as many vectors as keep its totals in registers:
 * that shares the loads, and lets the additions overlap.
 */
import type { Arithmetic } from '../precision.ts';

/** Of the products t in one dot product. */
export class Totals {
  /** Σt */
  sum = Number.NaN;
  /** Σ|t| */
  size = Number.NaN;
  /** Σt², which only independent draws need. */
  squares = Number.NaN;

  set(sum: number, size = Number.NaN, squares = Number.NaN): void {
    this.sum = sum;
    this.size = size;
    this.squares = squares;
  }
}

export class Tile {
  /** Those of row `r` and vector `v` are at `2·v + r`. */
  readonly totals = Array.from({ length: 8 }, () => new Totals());

  /** Multiplies both rows by some vectors from `first` on, and says by how many. */
  multiply(
    upper: Float64Array,
    lower: Float64Array,
    vectors: readonly Float64Array[],
    first: number,
    { valuesOnly, independent }: Arithmetic,
  ): number {
    const left = vectors.length - first;
    if (valuesOnly && left >= 4) return this.byFour(upper, lower, vectors.slice(first, first + 4));
    if ((valuesOnly || !independent) && left >= 2) return this.byTwo(upper, lower, vectors[first], vectors[first + 1]);
    return this.byOne(upper, lower, vectors[first]);
  }

  multiplyOne(a: Float64Array, b: Float64Array): Totals {
    this.byOne(a, a, b);
    return this.totals[0];
  }

  private byOne(upper: Float64Array, lower: Float64Array, x: Float64Array): number {
    let upperSum = 0;
    let upperSize = 0;
    let upperSquares = 0;
    let lowerSum = 0;
    let lowerSize = 0;
    let lowerSquares = 0;
    for (let i = 0; i < x.length; i++) {
      const upperTerm = upper[i] * x[i];
      const lowerTerm = lower[i] * x[i];
      upperSum += upperTerm;
      upperSize += Math.abs(upperTerm);
      upperSquares += upperTerm * upperTerm;
      lowerSum += lowerTerm;
      lowerSize += Math.abs(lowerTerm);
      lowerSquares += lowerTerm * lowerTerm;
    }
    this.totals[0].set(upperSum, upperSize, upperSquares);
    this.totals[1].set(lowerSum, lowerSize, lowerSquares);
    return 1;
  }

  private byTwo(upper: Float64Array, lower: Float64Array, a: Float64Array, b: Float64Array): number {
    let sum0 = 0;
    let sum1 = 0;
    let sum2 = 0;
    let sum3 = 0;
    let size0 = 0;
    let size1 = 0;
    let size2 = 0;
    let size3 = 0;
    for (let i = 0; i < a.length; i++) {
      const term0 = upper[i] * a[i];
      const term1 = lower[i] * a[i];
      const term2 = upper[i] * b[i];
      const term3 = lower[i] * b[i];
      sum0 += term0;
      sum1 += term1;
      sum2 += term2;
      sum3 += term3;
      size0 += Math.abs(term0);
      size1 += Math.abs(term1);
      size2 += Math.abs(term2);
      size3 += Math.abs(term3);
    }
    this.totals[0].set(sum0, size0);
    this.totals[1].set(sum1, size1);
    this.totals[2].set(sum2, size2);
    this.totals[3].set(sum3, size3);
    return 2;
  }

  private byFour(upper: Float64Array, lower: Float64Array, [a, b, c, d]: readonly Float64Array[]): number {
    let sum0 = 0;
    let sum1 = 0;
    let sum2 = 0;
    let sum3 = 0;
    let sum4 = 0;
    let sum5 = 0;
    let sum6 = 0;
    let sum7 = 0;
    for (let i = 0; i < a.length; i++) {
      sum0 += upper[i] * a[i];
      sum1 += lower[i] * a[i];
      sum2 += upper[i] * b[i];
      sum3 += lower[i] * b[i];
      sum4 += upper[i] * c[i];
      sum5 += lower[i] * c[i];
      sum6 += upper[i] * d[i];
      sum7 += lower[i] * d[i];
    }
    for (const [index, sum] of [sum0, sum1, sum2, sum3, sum4, sum5, sum6, sum7].entries()) this.totals[index].set(sum);
    return 4;
  }
}
