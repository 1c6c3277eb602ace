/** The totals that the radius of a sum is made of, for a plain sum and for the columns of a weighted mean. */
import { FORMATS } from '../dtype.ts';
import { once } from '../helpers.ts';
import type { Arithmetic } from '../precision.ts';
import { Workspace } from './simd.ts';
import { sumsFlushBelow, truncatesSums } from './units.ts';

/** Of terms t, where u is the accumulator's roundoff. It reads them in place, so it holds only until the next sum. */
export class SumTotals {
  readonly count: number;
  protected readonly memory: Float64Array;
  protected readonly first: number;
  protected at: number;

  constructor(memory: Float64Array, first: number, count: number) {
    this.count = count;
    this.memory = memory;
    this.first = first;
    this.at = first;
  }

  /** Σ|t| */
  get size(): number {
    return this.memory[this.at];
  }
  /** Σt² */
  get squares(): number {
    return this.memory[this.at + 2];
  }
  /** P, the larger of the positive and the negative total. */
  get reach(): number {
    return this.memory[this.at + 4];
  }
  /** Σ min(|t|, u·P) */
  get capped(): number {
    return this.memory[this.at + 6];
  }
  /** Σ min(|t|, what the accumulator may flush) */
  get flushable(): number {
    return this.memory[this.at + 8];
  }
  /** The terms that are not zero in f32. */
  get nonzeros(): number {
    return this.memory[this.at + 10];
  }
  /** B: the widest swing of a running sum, in order or in 4 or 32 interleaved lanes, plus ‖t‖₂ for other orders. */
  get partialSize(): number {
    return this.memory[this.at + 12];
  }
  /**
   * N: terms in one bin of width 2·u·B round alike, so their errors add up instead of cancelling. It is the sum over the
   * bins of their occupants squared, or ∞ where they were not counted.
   */
  get correlated(): number {
    return this.memory[this.at + 14];
  }
}

/** Of the values v in the selected column, with weights p that may be off by r. Its terms are p·v. */
export class MeanTotals extends SumTotals {
  select(column: number): this {
    this.at = this.first + RECORD * (column >> 1) + (column & 1);
    return this;
  }

  get mean(): number {
    return this.memory[this.at + 16];
  }
  /** Σ r·|v − mean| */
  get moved(): number {
    return this.memory[this.at + 18];
  }
  /** Σ (r·|v − mean|)² */
  get movedSquares(): number {
    return this.memory[this.at + 20];
  }
  /** The largest |v − mean|. */
  get furthest(): number {
    return this.memory[this.at + 22];
  }
  /** Σ|v| */
  get valueSizes(): number {
    return this.memory[this.at + 24];
  }
  /** Σ min(p + r, 1)·|v|, over the values below their key's `lostBelow`. */
  get flushed(): number {
    return this.memory[this.at + 26];
  }
}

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

const forSums = once(() => new Workspace());
const forMeans = once(() => new Workspace());

export function sumTotals(terms: Float64Array, arithmetic: Arithmetic, rule: SumRule): SumTotals {
  const memory = prepared(forSums(), RECORD, terms.length, arithmetic, rule);
  for (let i = 0, at = RECORD; i < terms.length; i++, at += 2) {
    memory[at] = terms[i];
    memory[at + 1] = 0;
  }
  forSums().loops.totalSums(0);
  return new SumTotals(memory, 0, terms.length);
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
  readonly hasNaN: boolean;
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
    this.hasNaN = Number.isNaN(size);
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

  /** Under `valuesOnly` the totals hold the mean alone. */
  weigh(weighing: Weighing, arithmetic: Arithmetic, rule: SumRule): MeanTotals {
    const { keys, weights, radii, lostBelow } = weighing;
    const { length, pairs, end } = this;
    const count = weights.length;
    const out = end + 4 * count;
    const memory = prepared(forMeans(), out + RECORD * pairs, count, arithmetic, rule);
    const { words } = forMeans();
    for (let j = 0, at = end; j < count; j++, at += 4) {
      memory[at] = weights[j];
      memory[at + 1] = radii[j];
      memory[at + 2] = lostBelow ? lostBelow[j] : 0;
      words[2 * at + 6] = 16 * Math.min(keys[j], length);
    }
    forMeans().loops.totalMeans(0, pairs, length + 1, 8 * end, 8 * out, lostBelow !== undefined);
    return new MeanTotals(memory, out, count);
  }
}
