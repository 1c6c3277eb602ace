import type { Bounded } from '../expected.ts';
import type { Arithmetic } from '../precision.ts';
import { readValues, type Tensor } from '../tensor.ts';
import { worstSumRadius } from './sum.ts';
import { operandRounding, TINY } from './units.ts';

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

export function dotInto(y: Bounded, at: number, a: Float64Array, b: Float64Array, arithmetic: Arithmetic): void {
  const terms = a.map((value, i) => value * b[i]);
  y.value[at] = terms.reduce((total, term) => total + term, 0);
  const size = terms.reduce((total, term) => total + Math.abs(term), 0);
  y.radius[at] = worstSumRadius(terms, arithmetic) + 2 * operandRounding(arithmetic).relative * size + TINY;
}

export function multiplyInto(y: Bounded, rows: Rows, vectors: readonly Multiplicand[], arithmetic: Arithmetic): void {
  const row = new Float64Array(rows.tensor.shape.at(-1) ?? 1);
  for (let r = 0; r < rows.count; r++) {
    readValues(rows.tensor, (rows.first + r) * row.length, row);
    for (const { values, at } of vectors) dotInto(y, at + r, row, values, arithmetic);
  }
}
