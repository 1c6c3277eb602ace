/** The totals that the radius of a sum is made of, for a plain sum and for the columns of a weighted mean. */
import { FORMATS } from '../dtype.ts';
import { once } from '../helpers.ts';
import type { Arithmetic } from '../precision.ts';
import { Workspace } from './simd.ts';
import { sumsFlushBelow, truncatesSums } from './units.ts';

/** Of terms t, where u is the accumulator's roundoff. */
export interface SumTotals {
  readonly count: number;
  /** Σ|t| */
  readonly size: number;
  /** Σt² */
  readonly squares: number;
  /** P, the larger of the positive and the negative total. */
  readonly reach: number;
  /** Σ min(|t|, u·P) */
  readonly capped: number;
  /** Σ min(|t|, what the accumulator may flush) */
  readonly flushable: number;
  /** The terms that are not zero in f32. */
  readonly nonzeros: number;
  /** B: the widest swing of a running sum, in order or in 4 or 32 interleaved lanes, plus ‖t‖₂ for other orders. */
  readonly partialSize: number;
  /**
   * N: terms in one bin of width 2·u·B round alike, so their errors add up instead of cancelling. It is the sum over the
   * bins of their occupants squared, or ∞ where they were not counted.
   */
  readonly correlated: number;
}

/** Of the values v in one column, with weights p that may be off by r. Its terms are p·v. */
export interface MeanTotals {
  readonly mean: number;
  /** Σ r·|v − mean| */
  readonly moved: number;
  /** Σ (r·|v − mean|)² */
  readonly movedSquares: number;
  /** The largest |v − mean|. */
  readonly furthest: number;
  /** Σ|v| */
  readonly valueSizes: number;
  /** Σ min(p + r, 1)·|v|, over the values below their key's `lostBelow`. */
  readonly flushed: number;
  readonly terms: SumTotals;
}

type Writable<T> = { -readonly [Key in keyof T]: T[Key] };

/** Two columns' totals lie side by side, eight of their terms and then six of their means. */
const RECORD = 28;
/** No term is larger than B, so there are at most 2²⁴ bins, and a table of twice that never fills. */
const MAX_BIN_BITS = 25;

/**
 * What is worked out beside the cap's totals. `signs` is for terms whose signs are independent draws: their rounding errors
 * have either sign even where their sizes are alike, so N is their count, and B is that of the √n rule, |Σt| + ‖t‖₂.
 */
const DETAILS = { none: -1, cap: 0, swing: 1, bins: 2, signs: 3 };
export type SumRule = Exclude<keyof typeof DETAILS, 'none' | 'swing'>;

/** Lays out room for the terms and their bins from `at` on. */
function prepared(space: Workspace, at: number, count: number, arithmetic: Arithmetic, rule: SumRule): Float64Array {
  const detail = DETAILS[arithmetic.valuesOnly ? 'none' : truncatesSums(arithmetic) ? 'swing' : rule];
  const binBits = detail === DETAILS.bins ? Math.min(34 - Math.clz32(count), MAX_BIN_BITS) : 0;
  const memory = space.reserve(at + 2 * count + (1 << binBits));
  const { roundoff } = FORMATS[arithmetic.accumulate];
  space.loops.prepare(8 * at, count, binBits, detail, roundoff, sumsFlushBelow(arithmetic));
  return memory;
}

function blankSums(count: number): Writable<SumTotals> {
  const none = Number.NaN;
  return {
    count,
    size: none,
    squares: none,
    reach: none,
    capped: none,
    flushable: none,
    nonzeros: none,
    partialSize: none,
    correlated: none,
  };
}

function readSums(totals: Writable<SumTotals>, memory: Float64Array, at: number): SumTotals {
  totals.size = memory[at];
  totals.squares = memory[at + 2];
  totals.reach = memory[at + 4];
  totals.capped = memory[at + 6];
  totals.flushable = memory[at + 8];
  totals.nonzeros = memory[at + 10];
  totals.partialSize = memory[at + 12];
  totals.correlated = memory[at + 14];
  return totals;
}

const forSums = once(() => new Workspace());
const forMeans = once(() => new Workspace());

export function sumTotals(terms: Float64Array, arithmetic: Arithmetic, rule: SumRule): SumTotals {
  const memory = prepared(forSums(), RECORD, terms.length, arithmetic, rule);
  for (let i = 0, at = RECORD; i < terms.length; i++, at += 2) {
    memory[at] = terms[i];
    memory[at + 1] = 0;
  }
  forSums().loops.totalSums(0);
  return readSums(blankSums(terms.length), memory, 0);
}

/** The keys that one query weighs. A key past the columns' end has the value zero. */
export interface Weighing {
  readonly keys: Int32Array;
  readonly weights: Float64Array;
  readonly radii: Float64Array;
  /** For each key, the size below which its value may be flushed. */
  readonly lostBelow?: Float64Array;
}

/** Values that many queries weigh. They share one memory, so only the last that was made can be used. */
export class Columns {
  readonly width: number;
  /** Whether each column's positive and negative values nearly cancel. */
  readonly hasEitherSign: boolean;
  private readonly length: number;
  private readonly pairs: number;

  /** Each column has `length` values, `stride` apart from its start on. */
  constructor(from: Float64Array, starts: Int32Array, length: number, stride: number) {
    this.width = starts.length;
    this.length = length;
    this.pairs = (starts.length + 1) >> 1;
    const memory = forMeans().reserve(this.end).fill(0, 0, this.end);
    let [size, imbalance] = [0, 0];
    for (let column = 0; column < starts.length; column++) {
      let total = 0;
      for (let key = 0, at = starts[column], to = this.placeOf(column, 0); key < length; key++, at += stride, to += 2) {
        memory[to] = from[at];
        total += from[at];
        size += Math.abs(from[at]);
      }
      imbalance += Math.abs(total);
    }
    this.hasEitherSign = imbalance < size / 8;
  }

  valueAt(column: number, key: number): number {
    return forMeans().reserve(0)[this.placeOf(column, Math.min(key, this.length))];
  }

  private placeOf(column: number, key: number): number {
    return (column & ~1) * (this.length + 1) + 2 * key + (column & 1);
  }

  private get end(): number {
    return 2 * this.pairs * (this.length + 1);
  }

  /** The totals of each column, in one object that is used again. Under `valuesOnly` they hold the mean alone. */
  weigh(weighing: Weighing, arithmetic: Arithmetic, rule: SumRule): (column: number) => MeanTotals {
    const { keys, weights, radii, lostBelow } = weighing;
    const { length, pairs, end } = this;
    const count = weights.length;
    const out = end + 4 * count;
    const memory = prepared(forMeans(), out + RECORD * pairs, count, arithmetic, rule);
    const words = new Uint32Array(memory.buffer, 8 * end, 8 * count);
    for (let j = 0, at = end; j < count; j++, at += 4) {
      memory[at] = weights[j];
      memory[at + 1] = radii[j];
      memory[at + 2] = lostBelow ? lostBelow[j] : 0;
      words[8 * j + 6] = 16 * Math.min(keys[j], length);
    }
    forMeans().loops.totalMeans(0, pairs, length + 1, 8 * end, 8 * out, lostBelow !== undefined);
    const [none, terms] = [Number.NaN, blankSums(count)];
    const totals = {
      mean: none,
      moved: none,
      movedSquares: none,
      furthest: none,
      valueSizes: none,
      flushed: none,
      terms,
    };
    return (column) => {
      const at = out + RECORD * (column >> 1) + (column & 1);
      totals.mean = memory[at + 16];
      totals.moved = memory[at + 18];
      totals.movedSquares = memory[at + 20];
      totals.furthest = memory[at + 22];
      totals.valueSizes = memory[at + 24];
      totals.flushed = memory[at + 26];
      readSums(terms, memory, at);
      return totals;
    };
  }
}
