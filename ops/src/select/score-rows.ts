/**
 * The inputs of argmax and top_k. A GPU may assume that there are no subnormals and no infinities. So no family rests on
 * the former, and the latter have families of their own, which a team can expect in its gate.
 */

import { mapRecord } from '@opdiff/harness/helpers';
import { type FloatType, FORMATS, type Source, type Stream, UNUSED, writeValues } from '@opdiff/harness/spec';
import { each } from '../each.ts';

/** One row to be filled. */
interface Row {
  readonly index: number;
  readonly length: number;
  /** How many of it are chosen. */
  readonly count: number;
  readonly type: FloatType;
  readonly stream: Stream;
}

interface ScorePattern {
  readonly about: string;
  readonly pastF16?: boolean;
  suits?(params: { readonly act_type: FloatType }): boolean;
  /** Gives the score of each column. */
  scores(row: Row): (column: number) => number;
}

/** Above everything that `withPeaks` puts around it. */
const PEAK = 5;
const TILES = [4, 32, 64, 128, 256, 1024, 4096, 65536];

function withPeaks({ stream }: Row, peaks: Iterable<number>): (column: number) => number {
  const columns = new Set(peaks);
  return (column) => (columns.has(column) ? PEAK : stream.uniform(column, -4, 4));
}

/** The first and last column, and both sides of the first and the last edge of each tile size. */
function boundariesOf(length: number): number[] {
  const edges = TILES.filter((tile) => tile < length).flatMap((tile) => [tile, length - 1 - ((length - 1) % tile)]);
  return [...new Set([0, length - 1, ...edges.flatMap((edge) => [edge, edge - 1])])];
}

/** More peaks than places. Several, so that the one in the lowest lane is seldom also the one with the lowest index. */
function tiedPeaks({ index, length, count, stream }: Row): number[] {
  const places = stream.fork('peaks');
  return Array.from({ length: count + (index % 2 === 0 ? 7 : 1) }, (_, peak) => places.integer(peak, 0, length - 1));
}

/** Two equal scores compete for the last place: the neighbours at the edge of a tile, or columns whole tiles apart. */
function tiedAtEdge(row: Row): (column: number) => number {
  const { index, length, count } = row;
  const tile = Math.min(TILES[(index >> 1) % TILES.length], length - 1);
  const scoreAt = withPeaks(row, index % 2 === 0 ? [tile - 1, tile] : [length - 1 - tile, length - 1]);
  return (column) => (column < count - 1 ? 2 * PEAK : scoreAt(column));
}

/** The winners and the runner-up lie a power of two apart, so that one thread meets them all. */
function inOneThread(row: Row): (column: number) => number {
  const { length, count } = row;
  const step = TILES.findLast((tile) => tile * count < length) ?? 1;
  return withPeaks(
    row,
    Array.from({ length: count + 1 }, (_, peak) => length - 1 - peak * step),
  );
}

/** From row to row, a mask leaves half of the places filled, one, all, and all with one to spare. */
function leftByMask({ index, length, count }: Row): (column: number) => boolean {
  const left = [Math.ceil(count / 2), 1, count, count + 1][index % 4];
  const step = Math.max(1, Math.floor(length / (left + 1)));
  return (column) => (length - 1 - column) % step === 0 && length - 1 - column < left * step;
}

/** The first row has a winner just above the lowest value, the second has none, and the third spans the whole range. */
function atLimits(row: Row): (column: number) => number {
  const { largest, roundoff } = FORMATS[row.type];
  const isLeft = leftByMask(row);
  const justInside = largest * (1 - 8 * roundoff);
  return [
    (column: number) => (isLeft(column) ? -justInside : -largest),
    () => -largest,
    (column: number) => (isLeft(column) ? largest : column % 2 === 0 ? justInside : -largest),
  ][row.index % 3];
}

const SCORE_PATTERNS: Readonly<Record<string, ScorePattern>> = {
  uniform: { about: 'scores in ±4', scores: (row) => (column) => row.stream.uniform(column, -4, 4) },
  negative: {
    about: 'every score is negative',
    scores: (row) => (column) => row.stream.uniform(column, -9, -1),
  },
  very_negative: {
    about: 'scores below the finite starting values that kernels use: under −50,000 in f16, else under −10¹⁰',
    scores: (row) => (column) => row.stream.uniform(column, -6, -5.1) * (row.type === 'f16' ? 1e4 : 1e10),
  },
  diagonal: {
    about: 'the largest score is last in the first row, and one column earlier in each row after it',
    scores: (row) => withPeaks(row, [row.length - 1 - (row.index % row.length)]),
  },
  boundaries: {
    about: 'the largest score is first in the first row, and at the edge of a tile in the others',
    scores: (row) => {
      const boundaries = boundariesOf(row.length);
      return withPeaks(row, [boundaries[row.index % boundaries.length]]);
    },
  },
  ascending: {
    about: 'each score is above those before it, as far as the type can tell',
    scores: (row) => (column) => column / row.length - 0.5,
  },
  ties: {
    about: 'five values, each many times over',
    scores: (row) => (column) => row.stream.integer(column, -2, 2),
  },
  far_ties: { about: 'a few equal largest scores, far apart', scores: (row) => withPeaks(row, tiedPeaks(row)) },
  signed_zeros: {
    about: 'the largest scores are −0 and +0, which are equal',
    scores: (row) => (column) => row.stream.pick(column, [-0, 0, -1, -2]),
  },
  close: {
    about: 'scores that differ in their last few bits',
    scores: (row) => (column) => 1 + 2 * FORMATS[row.type].roundoff * row.stream.integer(column, 0, 63),
  },
  edge_ties: {
    about: 'two equal scores for the last place, at the edge of a tile or a tile apart',
    scores: tiedAtEdge,
  },
  one_thread: { about: 'the largest scores lie a power of two apart, up to the last column', scores: inOneThread },
  far_below: {
    about: 'every score is below −10³⁰, and the last is the largest',
    pastF16: true,
    scores: (row) => (column) => (column === row.length - 1 ? -1 : row.stream.uniform(column, -3, -2)) * 1e38,
  },
  largest: { about: 'the largest finite values of f32 or bf16, of either sign', pastF16: true, scores: atLimits },
  largest_f16: {
    about: 'the largest finite values of f16, of either sign',
    suits: ({ act_type }) => act_type === 'f16',
    scores: atLimits,
  },
  masked: {
    about: '−∞ but for a few negative scores, which in some rows are fewer than are chosen',
    scores: (row) => {
      const isLeft = leftByMask(row);
      return (column) => (isLeft(column) ? row.stream.uniform(column, -9, -1) : -Infinity);
    },
  },
  all_masked: { about: 'every score is −∞', scores: () => () => -Infinity },
  forced: {
    about: 'a few scores are +∞',
    scores: (row) => {
      const isForced = leftByMask(row);
      return (column) => (isForced(column) ? Infinity : row.stream.uniform(column, -4, 4));
    },
  },
};

/** Rows in a pattern. Past its length a row holds poison. */
function scoreRows(pattern: ScorePattern, count: number, lengths?: ArrayLike<number>): Source {
  return (target, stream) => {
    const [rows, cols] = target.shape;
    const type = target.dtype as FloatType;
    const values = new Float64Array(cols);
    for (let index = 0; index < rows; index++) {
      const length = lengths?.[index] ?? cols;
      const scoreAt = pattern.scores({ index, length, count, type, stream: stream.fork(String(index)) });
      for (let column = 0; column < cols; column++) values[column] = column < length ? scoreAt(column) : UNUSED;
      writeValues(target, index * cols, values);
    }
  };
}

/** A length for each row: the first is over half of `most`, the second whole, the third empty, and the rest any. */
export function drawLengths(rows: number, most: number, stream: Stream): Int32Array {
  const draws = stream.fork('lengths');
  const leading = [draws.integer(0, Math.ceil(most / 2), Math.max(most - 1, 1)), most, 0];
  return Int32Array.from({ length: rows }, (_, row) => leading[row] ?? draws.integer(row, 0, most));
}

type ScoreParams = Readonly<{ rows: number; cols: number; act_type: FloatType; k?: number; has_lengths?: boolean }>;

/** An input family for each pattern. An op without `k` chooses one score. */
export const SCORE_FAMILIES = mapRecord(SCORE_PATTERNS, (pattern) => ({
  ...pattern,
  draw({ rows, cols, k = 1, has_lengths }: ScoreParams, stream: Stream): { x: Source; lengths?: Int32Array } {
    const lengths = has_lengths ? drawLengths(rows, cols, stream) : undefined;
    return { x: scoreRows(pattern, k, lengths), lengths };
  },
}));

/** What masks bring, in a row that one thread takes and in one that several workgroups share. */
export const MASK_CASES = [37, 2053].flatMap((cols) => [
  ...each({
    why: 'no starting value, padding or mark for "taken" is below every score',
    rows: 4,
    cols,
    input: ['far_below', 'largest', 'masked', 'all_masked', 'forced'],
  }),
  { why: 'a finite mask in f16', rows: 4, cols, input: 'largest_f16', act_type: 'f16' as const },
]);
