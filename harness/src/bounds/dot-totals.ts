/** The totals that a dot product's value and radius are made of. */
import { roundUp } from '../dtype.ts';
import { once } from '../helpers.ts';
import { Workspace } from './simd.ts';

/** Of the products t in one dot product. */
export interface Totals {
  /** Σt */
  readonly sum: number;
  /** Σ|t| */
  readonly size: number;
  /** Σt² */
  readonly squares: number;
}

/** The last of the three totals that will be read. */
export type Wanted = keyof Totals;

/** The plain loop, for one product. */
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

const KINDS = { sum: 1, size: 2, squares: 3 };
/** So many columns of 256 vectors stay in the second cache. */
const CHUNK = 256;
/** Shorter rows, like a single vector, take longer to copy than to multiply. */
const MIN_COLUMNS = 8;
const workspace = once(() => new Workspace());

/** Copies a chunk of each line to `to`, with zeros after its end and for the lines up to `count`. */
function copyChunks(
  lines: readonly Float64Array[],
  count: number,
  from: number,
  width: number,
  to: Float64Array,
): void {
  const length = Math.min(width, lines[0].length - from);
  to.fill(0, length < width ? 0 : lines.length * width, count * width);
  for (let i = 0; i < lines.length; i++) {
    to.set(length === lines[i].length ? lines[i] : lines[i].subarray(from, from + length), i * width);
  }
}

/** The totals of every row with every vector. */
export function totalsOfAll(
  rows: readonly Float64Array[],
  vectors: readonly Float64Array[],
  wanted: Wanted,
): (row: number, vector: number) => Totals {
  const cols = rows[0].length;
  if (vectors.length === 1 || cols < MIN_COLUMNS) return (row, vector) => totalsOf(rows[row], vectors[vector]);
  const [height, count] = [roundUp(rows.length, 4), roundUp(vectors.length, 2)];
  const products = height * count;
  const lines = roundUp(3 * products, 8);
  const memory = workspace().reserve(lines + (height + count) * CHUNK);
  memory.fill(0, 0, lines);
  for (let from = 0; from < cols; from += CHUNK) {
    const width = roundUp(Math.min(CHUNK, cols - from), 4);
    copyChunks(rows, height, from, width, memory.subarray(lines));
    copyChunks(vectors, count, from, width, memory.subarray(lines + height * width));
    workspace().loops.addDotTotals(8 * lines, height, count, width, KINDS[wanted], 0);
  }
  const totals = memory.slice(0, lines);
  return (row, vector) => {
    const at = vector * height + row;
    return { sum: totals[at], size: totals[products + at], squares: totals[2 * products + at] };
  };
}
