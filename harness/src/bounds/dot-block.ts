/** A matrix times many vectors, a block of each at a time. */
import type { Bounded } from '../expected.ts';
import { powerOfTwoBelow } from '../float.ts';
import type { Tensor } from '../tensor.ts';
import { type InputVector, WeightRow } from './dot-factors.ts';
import { type DotRule, dotRadius, Terms } from './dot-radius.ts';
import { PairTotals, type Totals, type Wanted } from './dot-totals.ts';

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

/** Its methods count rows and vectors from its own first. */
export class DotBlock {
  readonly rows: readonly WeightRow[];
  readonly vectors: readonly InputVector[];
  readonly totals: PairTotals;
  /** Those of the last product whose radius was asked for. */
  readonly terms = new Terms();
  /** The offsets times each of the three totals that a vector has by group. */
  private readonly ofOffsets: PairTotals[] | undefined;
  /** Of each weight's size times the distance of its input to an 8-bit code. */
  private readonly codeErrors: PairTotals | undefined;
  private readonly carriers: PairTotals[] = [];

  constructor(rows: readonly WeightRow[], vectors: readonly InputVector[], wanted: Wanted) {
    this.rows = rows;
    this.vectors = vectors;
    const pairwise = (
      ofRow: (row: WeightRow) => Float64Array | undefined,
      ofVector: (vector: InputVector) => Float64Array | undefined,
      kinds: Wanted,
    ): PairTotals => new PairTotals(rows.map(ofRow) as Float64Array[], vectors.map(ofVector) as Float64Array[], kinds);
    const values = (factors: WeightRow | InputVector): Float64Array => factors.values;
    const radii = (factors: WeightRow | InputVector): Float64Array | undefined => factors.radii;
    const [weightSizes, q8Errors] = [(row: WeightRow) => row.withOffsets(), (vector: InputVector) => vector.q8Errors];
    this.totals = pairwise(values, values, wanted);
    if (wanted === 'sum') return;
    if (rows[0].groupSize > 0) {
      this.ofOffsets = [
        pairwise(
          ({ offsets }) => offsets,
          ({ groupSums }) => groupSums,
          'sum',
        ),
        pairwise(
          ({ offsets }) => offsets,
          ({ groupSizes }) => groupSizes,
          'size',
        ),
        pairwise(
          ({ offsets }) => offsets.map((offset) => offset * offset),
          ({ groupSquares }) => groupSquares,
          'sum',
        ),
      ];
    }
    if (vectors[0].q8Errors) this.codeErrors = pairwise(weightSizes, q8Errors, 'squares');
    if (rows[0].radii) this.carriers.push(pairwise(radii, values, 'size'));
    if (vectors[0].radii) this.carriers.push(pairwise(values, radii, 'size'));
    if (rows[0].radii && vectors[0].radii) this.carriers.push(pairwise(radii, radii, 'size'));
  }

  /** How far a product moves with its factors, if they were computed. */
  carried(row: number, vector: number): number {
    let radius = 0;
    for (const carrier of this.carriers) radius += carrier.at(row, vector).size;
    return radius;
  }

  radius(totals: Totals, row: number, vector: number, rule: DotRule, movedFactors = 0): number {
    const { terms, ofOffsets } = this;
    if (ofOffsets === undefined) terms.set(totals);
    else
      terms.set(
        totals,
        ofOffsets[0].at(row, vector).sum,
        ofOffsets[1].at(row, vector).size,
        ofOffsets[2].at(row, vector).sum,
      );
    return dotRadius(terms, this.rows[row], this.vectors[vector], rule, movedFactors, this.codeErrors?.at(row, vector));
  }
}

/** The radius of one product of a block, which goes to `y[at]`. */
export type RadiusRule = (totals: Totals, block: DotBlock, row: number, vector: number, at: number) => number;

/** Where products go, and how their radii are found. */
export interface Products {
  readonly y: Bounded;
  readonly vectors: readonly InputVector[];
  /** For each vector, the index in `y` of its product with row 0 of the reader. */
  readonly places: readonly number[];
  /** With `sum`, no radius is worked out. */
  readonly wanted: Wanted;
  readonly radiusOf: RadiusRule;
}

function store(block: DotBlock, vector: number, at: number, { y, wanted, radiusOf }: Products): void {
  for (let row = 0; row < block.rows.length; row++) {
    const totals = block.totals.at(row, vector);
    y.value[at + row] = totals.sum;
    if (wanted !== 'sum') y.radius[at + row] = radiusOf(totals, block, row, vector, at + row);
  }
}

/** The rows of a block: a power of two. The vectors are copied once for each block, so more of them call for more rows. */
export function blockHeight(vectors: number, cols: number): number {
  // Rows that only one vector needs should stay in the first cache.
  const room = vectors === 1 ? 2 ** 12 : MAX_BLOCK_WEIGHTS;
  return powerOfTwoBelow(Math.max(Math.min(room / cols, vectors < 128 ? 64 : 256), 1)) | 0;
}

/** Multiplies the rows from `start` up to `end` by every vector. */
export function multiplyRows(rowAt: RowReader, start: number, end: number, products: Products): void {
  const { vectors, places, wanted } = products;
  const height = blockHeight(vectors.length, vectors[0].values.length);
  for (let row = start; row < end; row += height) {
    const rows: WeightRow[] = [];
    for (let slot = 0; slot < height && row + slot < end; slot++) rows.push(rowAt(row + slot, slot));
    for (let first = 0; first < vectors.length; first += BLOCK_VECTORS) {
      const block = new DotBlock(rows, vectors.slice(first, first + BLOCK_VECTORS), wanted);
      for (let v = 0; v < block.vectors.length; v++) store(block, v, places[first + v] + row, products);
    }
  }
}
