/** Which terms of a sum, lost or doubled, add up to its error. */
import type { Terms } from './sums.ts';

const BLOCKS = Array.from({ length: 12 }, (_, power) => 2 ** (power + 1));
/** A guess explains an error if it leaves under this share of its square. */
const MAX_LEFT = 0.25;
/** A mean that has lost all its weight is 0/0. */
const LEAST_TOTAL = 1e-6;

/** Terms at the places `from`, `from + step`, … before `to`. */
export interface Places {
  readonly from: number;
  readonly to: number;
  readonly step: number;
}

export interface Guess {
  /** How often the kernel counts these terms. */
  readonly times: 0 | 2;
  /** Set if the places are the last partial block of this size. */
  readonly block?: number;
  placesIn(length: number): Places;
}

export function listOf({ from, to, step }: Places): number[] {
  return Array.from({ length: Math.max(0, Math.ceil((to - from) / step)) }, (_, index) => from + index * step);
}

type Shape = Omit<Guess, 'times'>;

const fixed = (from: number, to: number, step = 1): Shape => ({
  placesIn: (length) => ({ from, to: Math.min(to, length), step }),
});

const ending = (start: (length: number) => number): Shape => ({
  placesIn: (length) => ({ from: Math.max(0, start(length)), to: length, step: 1 }),
});

/** What loops over tiles get wrong: one term, one tile, the same place in every tile, or the end. */
function* tileShapes(length: number): Generator<Shape> {
  for (const block of [1, ...BLOCKS].filter((size) => size < length)) {
    for (let from = 0; from < length; from += block) yield fixed(from, from + block);
    yield ending((all) => all - block);
    if (block === 1) continue;
    for (let from = 0; from <= block && from + block < length; from++) yield fixed(from, Infinity, block);
    yield { ...ending((all) => all - (all % block)), block };
  }
}

/** Least squares, with each element of the sum measured in the length of its terms. */
export class TermFit {
  private readonly terms: readonly Terms[];
  private readonly errors: Float64Array;
  private readonly squares: number;
  /** For each element, the terms that have been taken, their repeats, and their share of a weighted mean's total. */
  private readonly taken: Float64Array;
  private readonly repeated: Float64Array;
  private readonly shares: Float64Array;
  private touched: number[] = [];
  /** What losing those terms, and doubling them, adds to the errors' square. */
  private ifLost = 0;
  private ifDoubled = 0;

  /** `shifts` say how far off each element is. */
  constructor(terms: readonly Terms[], shifts: Float64Array) {
    const sizes = new Float64Array(shifts.length);
    for (const { elements, values, repeats = values } of terms)
      for (let i = 0; i < values.length; i++) sizes[elements[i]] += Math.max(values[i] ** 2, repeats[i] ** 2);
    const lengths = sizes.map(Math.sqrt);
    for (const { elements, values, repeats = [] } of terms) {
      for (const each of [values, repeats]) for (let i = 0; i < each.length; i++) each[i] /= lengths[elements[i]] || 1;
    }
    this.terms = terms;
    this.errors = shifts.map((shift, j) => (lengths[j] > 0 ? shift / lengths[j] : 0));
    this.squares = this.errors.reduce((total, error) => total + error ** 2, 0);
    this.taken = new Float64Array(shifts.length);
    this.repeated = new Float64Array(shifts.length);
    this.shares = new Float64Array(shifts.length);
  }

  explains({ times, placesIn }: Guess): boolean {
    this.take(placesIn(this.terms.length));
    return this.left(times) < MAX_LEFT;
  }

  /** The guesses that explain the error best, and alike. */
  bestGuesses(): Guess[] {
    const { length } = this.terms;
    const fitting: { guess: Guess; left: number }[] = [];
    const consider = (shape: Shape): void => {
      for (const times of [0, 2] as const) {
        const left = this.left(times);
        if (left < MAX_LEFT) fitting.push({ guess: { ...shape, times }, left });
      }
    };
    for (const shape of tileShapes(length)) {
      this.take(shape.placesIn(length));
      consider(shape);
    }
    this.clear();
    for (let from = length - 1; from > 0; from--) {
      this.add(from);
      consider(fixed(from, Infinity));
    }
    this.clear();
    for (let to = 1; to < length; to++) {
      this.add(to - 1);
      consider(fixed(0, to));
    }
    fitting.sort((a, b) => a.left - b.left);
    const ties = fitting.filter(({ left }) => left <= 1.5 * Math.abs(fitting[0].left) + 1e-6);
    return ties.map(({ guess }) => guess);
  }

  /** The share of the errors' square that the taken terms do not explain. */
  private left(times: number): number {
    return 1 + (times === 0 ? this.ifLost : this.ifDoubled) / this.squares;
  }

  private take({ from, to, step }: Places): void {
    this.clear();
    for (let place = from; place < to; place += step) this.add(place);
  }

  private clear(): void {
    for (const j of this.touched) this.taken[j] = this.repeated[j] = this.shares[j] = 0;
    [this.touched, this.ifLost, this.ifDoubled] = [[], 0, 0];
  }

  private add(place: number): void {
    const { elements, values, shares, repeats = values } = this.terms[place];
    for (let i = 0; i < values.length; i++) {
      const j = elements[i];
      if (this.taken[j] === 0) this.touched.push(j);
      this.ifLost -= this.missIn(j, -1);
      this.ifDoubled -= this.missIn(j, 1);
      this.taken[j] += values[i];
      this.repeated[j] += repeats[i];
      if (shares.length > 0) this.shares[j] += shares[i];
      this.ifLost += this.missIn(j, -1);
      this.ifDoubled += this.missIn(j, 1);
    }
  }

  /** The square of what is left of one element's error, with the taken terms counted `more` times more. */
  private missIn(j: number, more: number): number {
    const total = Math.max(1 + more * this.shares[j], LEAST_TOTAL);
    return (this.errors[j] - (more > 0 ? this.repeated[j] : -this.taken[j]) / total) ** 2;
  }
}
