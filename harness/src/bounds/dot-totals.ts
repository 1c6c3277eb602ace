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

type Lines = readonly Float64Array[];

const KINDS = { sum: 1, size: 2, squares: 3 };
/** So many columns of 256 vectors stay in the second cache. */
const CHUNK = 256;
/** Shorter rows, like a single vector, take longer to copy than to multiply. */
const MIN_COLUMNS = 8;
const workspace = once(() => new Workspace());

/** Copies a chunk of each line to `to`, with zeros after its end and for the lines up to `count`. */
function copyChunks(lines: Lines, count: number, from: number, width: number, to: Float64Array): void {
  const length = Math.min(width, lines[0].length - from);
  to.fill(0, length < width ? 0 : lines.length * width, count * width);
  for (let i = 0; i < lines.length; i++) {
    to.set(length === lines[i].length ? lines[i] : lines[i].subarray(from, from + length), i * width);
  }
}

/** As [kind, vector, row], with both counts rounded up to whole tiles. */
function tabulate(rows: Lines, height: number, vectors: Lines, count: number, wanted: Wanted): Float64Array {
  const cols = rows[0].length;
  const filled = KINDS[wanted] * height * count;
  const memory = workspace().reserve(filled + (height + count) * CHUNK);
  memory.fill(0, 0, filled);
  for (let from = 0; from < cols; from += CHUNK) {
    const width = roundUp(Math.min(CHUNK, cols - from), 4);
    copyChunks(rows, height, from, width, memory.subarray(filled));
    copyChunks(vectors, count, from, width, memory.subarray(filled + height * width));
    workspace().loops.addDotTotals(8 * filled, height, count, width, KINDS[wanted], 0);
  }
  return memory.slice(0, filled);
}

/** The totals of every row with every vector. It shows those of one pair at a time, so that a product allocates nothing. */
export class PairTotals implements Totals {
  sum = Number.NaN;
  size = Number.NaN;
  squares = Number.NaN;
  private readonly rows: Lines;
  private readonly vectors: Lines;
  private readonly height: number;
  private readonly products: number;
  private readonly table: Float64Array | undefined;

  constructor(rows: Lines, vectors: Lines, wanted: Wanted) {
    const count = roundUp(vectors.length, 2) | 0;
    this.rows = rows;
    this.vectors = vectors;
    this.height = roundUp(rows.length, 4) | 0;
    this.products = this.height * count;
    const isTiled = vectors.length > 1 && rows[0].length >= MIN_COLUMNS;
    this.table = isTiled ? tabulate(rows, this.height, vectors, count, wanted) : undefined;
  }

  at(row: number, vector: number): Totals {
    const { table, products } = this;
    if (table === undefined) return this.addUp(this.rows[row], this.vectors[vector]);
    const at = vector * this.height + row;
    this.sum = table[at];
    this.size = table.length > products ? table[products + at] : 0;
    this.squares = table.length > 2 * products ? table[2 * products + at] : 0;
    return this;
  }

  private addUp(a: Float64Array, b: Float64Array): Totals {
    let sum = 0;
    let size = 0;
    let squares = 0;
    for (let i = 0; i < b.length; i++) {
      const term = a[i] * b[i];
      sum += term;
      size += Math.abs(term);
      squares += term * term;
    }
    this.sum = sum;
    this.size = size;
    this.squares = squares;
    return this;
  }
}
