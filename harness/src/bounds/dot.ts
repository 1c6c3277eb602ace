/** Sums of products in float64, each with its radius: the reference of every matrix op. */
import type { Bounded } from '../expected.ts';
import type { Arithmetic } from '../precision.ts';
import type { Tensor } from '../tensor.ts';
import { InputVector, WeightRow } from './dot-factors.ts';
import { dotRadius } from './dot-radius.ts';
import {
  loadRows,
  loadVectors,
  multiplyTile,
  TILE_COLUMNS,
  type Totals,
  tileCapacity,
  tileTotals,
  totalsOf,
} from './dot-tile.ts';

/** A vector to multiply by, and the index in the output of its product with the first row. */
export interface Multiplicand {
  readonly values: Float64Array;
  readonly at: number;
}

/** Consecutive rows of a weight tensor. */
export interface Rows {
  readonly tensor: Tensor;
  readonly first: number;
  readonly count: number;
}

/** Each row times each vector, into `y`. */
export interface Product {
  readonly y: Bounded;
  readonly rows: Rows;
  readonly vectors: readonly Multiplicand[];
  readonly arithmetic: Arithmetic;
}

/** Does a product on several threads, or declines it with `false`. */
export type ProductSharer = (product: Product) => boolean;

let sharer: ProductSharer | undefined;

/** Fills a product's output, any rows at a time. It decodes two rows at once, and the matrix never whole. */
export class RowMultiplier {
  private readonly product: Product;
  private readonly pair: readonly WeightRow[];
  private readonly inputs: readonly InputVector[];

  constructor(product: Product) {
    const { rows, vectors, arithmetic } = product;
    this.product = product;
    this.pair = [WeightRow.of(rows.tensor), WeightRow.of(rows.tensor)];
    this.inputs = arithmetic.valuesOnly
      ? []
      : vectors.map(({ values }) => InputVector.forMatrix(values, rows.tensor.dtype, arithmetic));
  }

  /** The rows from `start` up to `end`, counted from the product's first. */
  multiply(start: number, end: number): void {
    if (this.pair[0].values.length > TILE_COLUMNS) this.multiplyPlainly(start, end);
    else this.multiplyInTiles(start, end);
  }

  private multiplyInTiles(start: number, end: number): void {
    const { vectors } = this.product;
    const capacity = tileCapacity(this.pair[0].values.length);
    for (let first = 0; first < vectors.length; first += capacity) {
      const batch = vectors.slice(first, first + capacity).map(({ values }) => values);
      loadVectors(batch);
      for (let row = start; row < end; row += 2) this.multiplyPair(row, Math.min(2, end - row), first, batch.length);
    }
  }

  /** One or two rows, by the `count` vectors in the tile, which start with the product's `first`. */
  private multiplyPair(row: number, height: number, first: number, count: number): void {
    const { pair } = this;
    for (let r = 0; r < height; r++) this.load(pair[r], row + r);
    loadRows(pair[0].values, pair[1].values);
    for (let done = 0; done < count; ) {
      const width = multiplyTile(done, count - done, pair[0].values.length, this.product.arithmetic);
      for (let v = 0; v < width; v++, done++) {
        for (let r = 0; r < height; r++) this.store(tileTotals(r, v), pair[r], row + r, first + done);
      }
    }
  }

  private multiplyPlainly(start: number, end: number): void {
    const [weights] = this.pair;
    for (let row = start; row < end; row++) {
      this.load(weights, row);
      for (const [vector, { values }] of this.product.vectors.entries()) {
        this.store(totalsOf(weights.values, values), weights, row, vector);
      }
    }
  }

  private load(weights: WeightRow, row: number): void {
    const { tensor, first } = this.product.rows;
    weights.load(tensor, first + row);
  }

  private store(totals: Totals, weights: WeightRow, row: number, vector: number): void {
    const { y, vectors, arithmetic } = this.product;
    const at = vectors[vector].at + row;
    y.value[at] = totals.sum;
    if (!arithmetic.valuesOnly) y.radius[at] = dotRadius(totals, weights, this.inputs[vector], arithmetic);
  }
}

/** The harness itself starts no thread, since it runs in pages too. */
export function shareProductsWith(newSharer: ProductSharer | undefined): void {
  sharer = newSharer;
}

/** Multiplies each row by each vector. */
export function multiplyInto(y: Bounded, rows: Rows, vectors: readonly Multiplicand[], arithmetic: Arithmetic): void {
  const product = { y, rows, vectors, arithmetic };
  if (vectors.length > 0 && !sharer?.(product)) new RowMultiplier(product).multiply(0, rows.count);
}
