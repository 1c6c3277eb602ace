/** A matrix times many vectors, a block of each at a time. */
import { powerOfTwoBelow } from '../float.ts';
import type { Tensor } from '../tensor.ts';
import { type InputVector, WeightRow } from './dot-factors.ts';
import { type DotRule, dotRadius } from './dot-radius.ts';
import { type Totals, totalsOfAll, type Wanted } from './dot-totals.ts';

export const BLOCK_ROWS = 64;
const BLOCK_VECTORS = 256;
const MAX_BLOCK_WEIGHTS = 2 ** 20;

/** Gives any row. It may reuse the room of the last row that had the same slot. */
export type RowReader = (row: number, slot: number) => WeightRow;

/** Decodes a block of rows at a time, and the matrix never whole. */
export function storedRows(tensor: Tensor): RowReader {
  const slots: WeightRow[] = [];
  return (row, slot) => {
    slots[slot] ??= WeightRow.of(tensor);
    return slots[slot].load(tensor, row);
  };
}

type Pairwise = (row: number, vector: number) => Totals;

/** Its methods count rows and vectors from its own first. */
export class DotBlock {
  readonly rows: readonly WeightRow[];
  readonly vectors: readonly InputVector[];
  readonly totals: Pairwise;
  /** Of each weight's size times the distance of its input to an 8-bit code. */
  private readonly codeErrors: Pairwise | undefined;
  private readonly carriers: Pairwise[] = [];

  constructor(rows: readonly WeightRow[], vectors: readonly InputVector[], wanted: Wanted) {
    this.rows = rows;
    this.vectors = vectors;
    const pairwise = (
      ofRow: (row: WeightRow) => Float64Array | undefined,
      ofVector: (vector: InputVector) => Float64Array | undefined,
      kinds: Wanted,
    ): Pairwise => totalsOfAll(rows.map(ofRow) as Float64Array[], vectors.map(ofVector) as Float64Array[], kinds);
    const values = (factors: WeightRow | InputVector): Float64Array => factors.values;
    const radii = (factors: WeightRow | InputVector): Float64Array | undefined => factors.radii;
    const [weightSizes, q8Errors] = [(row: WeightRow) => row.withOffsets(), (vector: InputVector) => vector.q8Errors];
    this.totals = pairwise(values, values, wanted);
    if (wanted === 'sum') return;
    if (vectors[0].q8Errors) this.codeErrors = pairwise(weightSizes, q8Errors, 'squares');
    if (rows[0].radii) this.carriers.push(pairwise(radii, values, 'size'));
    if (vectors[0].radii) this.carriers.push(pairwise(values, radii, 'size'));
    if (rows[0].radii && vectors[0].radii) this.carriers.push(pairwise(radii, radii, 'size'));
  }

  /** How far a product moves with its factors, if they were computed. */
  carried(row: number, vector: number): number {
    let radius = 0;
    for (const carrier of this.carriers) radius += carrier(row, vector).size;
    return radius;
  }

  radius(totals: Totals, row: number, vector: number, rule: DotRule, movedFactors = 0): number {
    const codeErrors = this.codeErrors?.(row, vector);
    return dotRadius(totals, this.rows[row], this.vectors[vector], rule, movedFactors, codeErrors);
  }
}

/** Each block of the rows from `start` up to `end`, with the number of its first row and of its first vector. */
export function* dotBlocks(
  rowAt: RowReader,
  start: number,
  end: number,
  vectors: readonly InputVector[],
  wanted: Wanted,
): Generator<[DotBlock, number, number]> {
  // Rows that only one vector needs should stay in the first cache.
  const room = vectors.length === 1 ? 2 ** 12 : MAX_BLOCK_WEIGHTS;
  const height = Math.min(BLOCK_ROWS, powerOfTwoBelow(Math.max(room / vectors[0].values.length, 1)));
  for (let row = start; row < end; row += height) {
    const rows: WeightRow[] = [];
    for (let slot = 0; slot < height && row + slot < end; slot++) rows.push(rowAt(row + slot, slot));
    for (let first = 0; first < vectors.length; first += BLOCK_VECTORS) {
      yield [new DotBlock(rows, vectors.slice(first, first + BLOCK_VECTORS), wanted), row, first];
    }
  }
}
