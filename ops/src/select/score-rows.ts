/** The inputs of argmax and top_k. They hold no infinity and rest on no subnormal: a GPU may assume there are none. */
import { type FloatType, FORMATS, type Source, type Stream, UNUSED, writeValues } from '@opdiff/harness/spec';

/** One row to be filled. */
interface Row {
  readonly index: number;
  readonly length: number;
  /** How many of it are chosen. */
  readonly count: number;
  readonly type: FloatType;
  readonly stream: Stream;
}

export interface ScorePattern {
  readonly about: string;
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

export const SCORE_PATTERNS: Readonly<Record<string, ScorePattern>> = {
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
};

/** Rows in a pattern. Past its length a row holds poison. */
export function scoreRows(pattern: ScorePattern, count: number, lengths?: ArrayLike<number>): Source {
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

/** An input family for each pattern. */
export function familiesOf<Draw>(
  drawOf: (pattern: ScorePattern) => Draw,
): Record<string, { about: string; draw: Draw }> {
  const patterns = Object.entries(SCORE_PATTERNS);
  return Object.fromEntries(patterns.map(([name, pattern]) => [name, { about: pattern.about, draw: drawOf(pattern) }]));
}
