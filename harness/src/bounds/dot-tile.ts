/**
 * The hot loops of the matrix reference. Each takes two rows and as many vectors as keep its totals in registers:
 * that shares the loads, and lets the additions overlap. Every total is still added up in order.
 *
 * The loops read copies in constant arrays, and name them before they start. V8 checks any other array's type and
 * address at each access, which takes as long as the arithmetic. `| 0` spares an index its overflow check.
 */
import type { Arithmetic } from '../precision.ts';

/** Of the products t in one dot product. */
export interface Totals {
  /** Σt */
  readonly sum: number;
  /** Σ|t| */
  readonly size: number;
  /** Σt², which only independent draws need. */
  readonly squares: number;
}

/** The plain loop, for one product of any length. */
export function totalsOf(a: Float64Array, b: Float64Array): Totals {
  let sum = 0;
  let size = 0;
  let squares = 0;
  for (let i = 0; i < b.length; i++) {
    const term = a[i] * b[i];
    sum += term;
    size += Math.abs(term);
    squares += term * term;
  }
  return { sum, size, squares };
}

/** The longest row that a tile holds. Pages that stay untouched cost nothing. */
export const TILE_COLUMNS = 2 ** 17;

const bothHalves = new Float64Array(2 * TILE_COLUMNS);
const TILE = Object.freeze({
  upper: new Float64Array(TILE_COLUMNS),
  lower: new Float64Array(TILE_COLUMNS),
  vectors: bothHalves,
  // Vectors 0, 2, 4… lie end to end in the first half, and 1, 3, 5… in the second, so that a pair shares its index.
  even: bothHalves.subarray(0, TILE_COLUMNS),
  odd: bothHalves.subarray(TILE_COLUMNS),
});

const sums = new Float64Array(8);
const sizes = new Float64Array(8);
const squares = new Float64Array(8);

function startOf(vector: number, cols: number): number {
  return (vector & 1) * TILE_COLUMNS + (vector >> 1) * cols;
}

/** How many vectors of this length the tile holds. */
export function tileCapacity(cols: number): number {
  return 2 * Math.floor(TILE_COLUMNS / cols);
}

export function loadVectors(batch: readonly Float64Array[]): void {
  for (const [index, vector] of batch.entries()) TILE.vectors.set(vector, startOf(index, vector.length));
}

export function loadRows(first: Float64Array, second: Float64Array): void {
  TILE.upper.set(first);
  TILE.lower.set(second);
}

/** Multiplies both rows by some of the `left` vectors from `first` on, and says by how many. */
export function multiplyTile(first: number, left: number, cols: number, arithmetic: Arithmetic): number {
  const { valuesOnly, independent } = arithmetic;
  const start = startOf(first, cols);
  if (valuesOnly && left >= 4) return byFour(start, cols);
  if ((valuesOnly || !independent) && left >= 2) return byTwo(start, cols);
  return byOne(start, cols);
}

/** What `multiplyTile` last found for a row and the `v`th of its vectors. Totals that were not asked for are stale. */
export function tileTotals(row: number, v: number): Totals {
  return { sum: sums[2 * v + row], size: sizes[2 * v + row], squares: squares[2 * v + row] };
}

function byOne(start: number, cols: number): number {
  const { upper, lower, vectors } = TILE;
  let upperSum = 0;
  let upperSize = 0;
  let upperSquares = 0;
  let lowerSum = 0;
  let lowerSize = 0;
  let lowerSquares = 0;
  for (let i = 0; i < cols; i++) {
    const x = vectors[(start + i) | 0];
    const upperTerm = upper[i] * x;
    const lowerTerm = lower[i] * x;
    upperSum += upperTerm;
    upperSize += Math.abs(upperTerm);
    upperSquares += upperTerm * upperTerm;
    lowerSum += lowerTerm;
    lowerSize += Math.abs(lowerTerm);
    lowerSquares += lowerTerm * lowerTerm;
  }
  sums[0] = upperSum;
  sums[1] = lowerSum;
  sizes[0] = upperSize;
  sizes[1] = lowerSize;
  squares[0] = upperSquares;
  squares[1] = lowerSquares;
  return 1;
}

function byTwo(start: number, cols: number): number {
  const { upper, lower, even, odd } = TILE;
  let sum0 = 0;
  let sum1 = 0;
  let sum2 = 0;
  let sum3 = 0;
  let size0 = 0;
  let size1 = 0;
  let size2 = 0;
  let size3 = 0;
  for (let i = 0; i < cols; i++) {
    const a = even[(start + i) | 0];
    const b = odd[(start + i) | 0];
    const high = upper[i];
    const low = lower[i];
    const term0 = high * a;
    const term1 = low * a;
    const term2 = high * b;
    const term3 = low * b;
    sum0 += term0;
    sum1 += term1;
    sum2 += term2;
    sum3 += term3;
    size0 += Math.abs(term0);
    size1 += Math.abs(term1);
    size2 += Math.abs(term2);
    size3 += Math.abs(term3);
  }
  sums[0] = sum0;
  sums[1] = sum1;
  sums[2] = sum2;
  sums[3] = sum3;
  sizes[0] = size0;
  sizes[1] = size1;
  sizes[2] = size2;
  sizes[3] = size3;
  return 2;
}

function byFour(start: number, cols: number): number {
  const { upper, lower, even, odd } = TILE;
  const next = start + cols;
  let sum0 = 0;
  let sum1 = 0;
  let sum2 = 0;
  let sum3 = 0;
  let sum4 = 0;
  let sum5 = 0;
  let sum6 = 0;
  let sum7 = 0;
  for (let i = 0; i < cols; i++) {
    const a = even[(start + i) | 0];
    const b = odd[(start + i) | 0];
    const c = even[(next + i) | 0];
    const d = odd[(next + i) | 0];
    const high = upper[i];
    const low = lower[i];
    sum0 += high * a;
    sum1 += low * a;
    sum2 += high * b;
    sum3 += low * b;
    sum4 += high * c;
    sum5 += low * c;
    sum6 += high * d;
    sum7 += low * d;
  }
  sums[0] = sum0;
  sums[1] = sum1;
  sums[2] = sum2;
  sums[3] = sum3;
  sums[4] = sum4;
  sums[5] = sum5;
  sums[6] = sum6;
  sums[7] = sum7;
  return 4;
}
