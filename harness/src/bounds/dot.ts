/** Sums of products in float64, each with its radius: the reference of every matrix op. */
import type { Bounded } from '../expected.ts';
import type { Arithmetic } from '../precision.ts';
import type { Tensor } from '../tensor.ts';
import { dotBlocks, type RowReader, storedRows } from './dot-block.ts';
import { InputVector } from './dot-factors.ts';
import { DotRule } from './dot-radius.ts';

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

/** Fills a product's output, any rows at a time. */
export class RowMultiplier {
  private readonly product: Product;
  private readonly rowAt: RowReader;
  private readonly inputs: readonly InputVector[];

  constructor(product: Product) {
    const { rows, vectors, arithmetic } = product;
    this.product = product;
    this.rowAt = storedRows(rows.tensor);
    this.inputs = vectors.map(({ values }) => InputVector.forMatrix(values, rows.tensor.dtype, arithmetic));
  }

  /** The rows from `start` up to `end`, counted from the product's first. */
  multiply(start: number, end: number): void {
    const { y, rows, vectors, arithmetic } = this.product;
    const wanted = arithmetic.valuesOnly ? 'sum' : arithmetic.independent ? 'squares' : 'size';
    const rule = new DotRule(arithmetic);
    const blocks = dotBlocks(this.rowAt, rows.first + start, rows.first + end, this.inputs, wanted);
    for (const [block, firstRow, firstVector] of blocks) {
      for (let v = 0; v < block.vectors.length; v++) {
        for (let row = 0, at = vectors[firstVector + v].at + firstRow - rows.first; row < block.rows.length; row++) {
          const totals = block.totals(row, v);
          y.value[at + row] = totals.sum;
          if (wanted !== 'sum') y.radius[at + row] = block.radius(totals, row, v, rule);
        }
      }
    }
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
