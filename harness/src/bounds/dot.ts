/** Sums of products in float64, each with its radius: the reference of every matrix op. */
import type { Bounded } from '../expected.ts';
import type { Arithmetic } from '../precision.ts';
import type { Tensor } from '../tensor.ts';
import { multiplyRows, type Products, storedRows } from './dot-block.ts';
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

/** Fills a product's output, any rows at a time: those from `start` up to `end`, counted from its first. */
export function rowMultiplier({ y, rows, vectors, arithmetic }: Product): (start: number, end: number) => void {
  const [rowAt, rule] = [storedRows(rows.tensor), new DotRule(arithmetic)];
  const products: Products = {
    y,
    vectors: vectors.map(({ values }) => InputVector.forMatrix(values, rows.tensor.dtype, arithmetic)),
    places: vectors.map(({ at }) => at - rows.first),
    wanted: arithmetic.valuesOnly ? 'sum' : arithmetic.independent ? 'squares' : 'size',
    radiusOf: (totals, block, row, vector) => block.radius(totals, row, vector, rule),
  };
  return (start, end) => multiplyRows(rowAt, rows.first + start, rows.first + end, products);
}

/** The harness itself starts no thread, since it runs in pages too. */
export function shareProductsWith(newSharer: ProductSharer | undefined): void {
  sharer = newSharer;
}

/** Multiplies each row by each vector. */
export function multiplyInto(y: Bounded, rows: Rows, vectors: readonly Multiplicand[], arithmetic: Arithmetic): void {
  const product = { y, rows, vectors, arithmetic };
  if (vectors.length > 0 && !sharer?.(product)) rowMultiplier(product)(0, rows.count);
}
