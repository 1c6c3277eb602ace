/** Sums of products in float64, each with its radius: the reference of every matrix op. */
import type { Bounded } from '../expected.ts';
import type { Arithmetic } from '../precision.ts';
import type { Tensor } from '../tensor.ts';
import { InputVector, WeightRow } from './dot-factors.ts';
import { dotRadius } from './dot-radius.ts';
import { Tile } from './dot-tile.ts';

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

const tile = new Tile();

/** Multiplies each row by each vector. A row is decoded once, and the matrix never whole. */
export function multiplyInto(y: Bounded, rows: Rows, vectors: readonly Multiplicand[], arithmetic: Arithmetic): void {
  if (vectors.length === 0) return;
  const pair = [WeightRow.of(rows.tensor), WeightRow.of(rows.tensor)];
  const values = vectors.map((vector) => vector.values);
  const inputs = arithmetic.valuesOnly
    ? []
    : values.map((x) => InputVector.forMatrix(x, rows.tensor.dtype, arithmetic));
  for (let row = 0; row < rows.count; row += 2) {
    const height = Math.min(2, rows.count - row);
    for (let r = 0; r < height; r++) pair[r].load(rows.tensor, rows.first + row + r, !arithmetic.valuesOnly);
    for (let first = 0; first < vectors.length; ) {
      const width = tile.multiply(pair[0].values, pair[1].values, values, first, arithmetic);
      for (let v = 0; v < width; v++, first++) {
        for (let r = 0; r < height; r++) {
          const at = vectors[first].at + row + r;
          const totals = tile.totals[2 * v + r];
          y.value[at] = totals.sum;
          if (!arithmetic.valuesOnly) y.radius[at] = dotRadius(totals, pair[r], inputs[first], arithmetic);
        }
      }
    }
  }
}

/** One sum of products that is not part of a matrix product, so that nothing in it is quantized. */
export function dotInto(y: Bounded, at: number, a: Float64Array, b: Float64Array, arithmetic: Arithmetic): void {
  const totals = tile.multiplyOne(a, b);
  y.value[at] = totals.sum;
  if (!arithmetic.valuesOnly) y.radius[at] = dotRadius(totals, new WeightRow(a), new InputVector(b), arithmetic);
}
