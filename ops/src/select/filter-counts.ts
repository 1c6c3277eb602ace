/** Every filter keeps a row's largest logits. So what it does is a count, and rounding makes that a range of counts. */
import type { Arithmetic } from '@opdiff/harness/spec';
import {
  EXP_OVERFLOW,
  expError,
  exponentRadius,
  holdsAll,
  isNarrow,
  isPowerOfTwo,
  operandRadius,
  operandRounding,
  QUOTIENT_ERROR,
  sum,
  TINY,
  U,
  ulp,
  worstSumRadius,
} from '@opdiff/harness/spec';
import type { FilterParams } from './filter-logits.ts';

/** How many logits stay: in exact arithmetic, and the fewest and most in an honest kernel. */
export interface Count {
  readonly exact: number;
  readonly least: number;
  readonly most: number;
}

export function exactly(count: number): Count {
  return { exact: count, least: count, most: count };
}

/** What is left after all of these. */
export function fewestOf(...counts: Count[]): Count {
  const fewest = (key: keyof Count): number => Math.min(...counts.map((count) => count[key]));
  return { exact: fewest('exact'), least: fewest('least'), most: fewest('most') };
}

/** Numbers in descending order, and the intervals in which a kernel has them. */
interface Intervals {
  readonly value: Float64Array;
  readonly low: Float64Array;
  readonly high: Float64Array;
}

function intervals(
  value: Float64Array,
  { valuesOnly }: Arithmetic,
  fill: (place: number, low: Float64Array, high: Float64Array) => void,
): Intervals {
  if (valuesOnly) return { value, low: value, high: value };
  const [low, high] = [new Float64Array(value.length), new Float64Array(value.length)];
  for (let place = 0; place < value.length; place++) fill(place, low, high);
  return { value, low, high };
}

/** How many places from the first on meet a condition. The first always counts. */
function leading(length: number, holds: (place: number) => boolean): number {
  let count = Math.min(length, 1);
  while (count < length && holds(count)) count++;
  return count;
}

/** The first `count`, and those that a kernel may take for equal to the last of them. */
function withTies(count: number, { low, high }: Intervals): number {
  return leading(low.length, (place) => place < count || high[place] >= low[count - 1]);
}

/** One row's finite logits, largest first. */
export class SortedLogits {
  /** As given. */
  readonly x: Float64Array;
  private readonly params: FilterParams;
  private readonly arithmetic: Arithmetic;
  private readonly isHeld: boolean;
  private knownLogits?: Intervals;
  private knownWeights?: Intervals;

  constructor(row: Float64Array, params: FilterParams, arithmetic: Arithmetic) {
    const sorted = row.toSorted().reverse();
    this.x = sorted.subarray(0, sorted.includes(-Infinity) ? sorted.indexOf(-Infinity) : undefined);
    this.params = params;
    this.arithmetic = arithmetic;
    this.isHeld = arithmetic.operands === 'f32' || holdsAll(arithmetic.operands, this.x);
  }

  /** Of a logit after the division. A declared format may hold x, the temperature, its reciprocal and the result. */
  radiusOf(logit: number): number {
    const { temperature } = this.params;
    const { arithmetic } = this;
    const loaded = this.isHeld ? 0 : operandRadius(logit * temperature, arithmetic) / temperature;
    const divided = temperature === 1 ? 0 : (QUOTIENT_ERROR + 2 * U) * Math.abs(logit);
    const { relative, floor, flushBelow } = operandRounding(arithmetic);
    const underflow = temperature === 1 ? 0 : floor + (Math.abs(logit) < 2 * flushBelow ? flushBelow : 0);
    const held = isPowerOfTwo(temperature) ? 0 : 3 * relative * Math.abs(logit);
    return loaded + divided + held + underflow + TINY * (1 + 1 / temperature);
  }

  /** x / temperature. A kernel may store those quotients, and filter what it has stored. */
  private get logits(): Intervals {
    if (this.knownLogits) return this.knownLogits;
    const { act_type, temperature } = this.params;
    const value = this.x.map((x) => x / temperature);
    const isStoreRounded = isNarrow(act_type) && !(isPowerOfTwo(temperature) && holdsAll(act_type, value));
    this.knownLogits = intervals(value, this.arithmetic, (i, low, high) => {
      const radius = this.radiusOf(value[i]) + (isStoreRounded ? ulp(act_type, value[i]) : 0);
      low[i] = value[i] - radius;
      high[i] = value[i] + radius;
    });
    return this.knownLogits;
  }

  /**
   * exp(logit − the largest), which is a probability but for the total. A declared format may hold the difference, the
   * exponential and the probability. Those two may also vanish: the probability first, as it is smaller by the total.
   */
  private get weights(): Intervals {
    if (this.knownWeights) return this.knownWeights;
    const { relative, floor, flushBelow } = operandRounding(this.arithmetic);
    const { value: logits, high: highest } = this.logits;
    const value = logits.map((logit) => Math.exp(logit - logits[0]));
    const vanishing = (floor + flushBelow + TINY) * (1 + sum(value));
    this.knownWeights = intervals(value, this.arithmetic, (i, low, high) => {
      const gap = logits[0] - logits[i];
      const ofLogit = exponentRadius(logits[i], highest[i] - logits[i], this.arithmetic) + 2 * U * Math.abs(logits[i]);
      const roundings = (logits[0] === 0 ? 0 : gap) + (gap > 0 ? 2 : 1);
      const shift = ofLogit + expError(0) * (1 + gap) + QUOTIENT_ERROR + roundings * relative;
      low[i] = Math.max(Math.exp(-gap - shift) - vanishing, 0);
      high[i] = Math.exp(Math.min(shift - gap, EXP_OVERFLOW)) + vanishing;
    });
    return this.knownWeights;
  }

  /** Exactly k, or with all that equal the k-th. */
  topK(k: number): Count {
    if (k === 0 || k >= this.x.length) return exactly(this.x.length);
    return { exact: k, least: k, most: withTies(k, this.logits) };
  }

  /**
   * Among the first `among`, a logit stays if those before it have less than `share` of the total: that is,
   * (1 − share)·before < share·rest. Two sums round, the running one and the total. So do the share, the quotient or
   * product that joins them, and the running sum when it is stored; and an online total is rescaled about once for each
   * doubling of its length.
   */
  topP(share: number, among: Count): Count {
    if (share === 1) return among;
    const { value, low, high } = this.weights;
    const terms = high.subarray(0, among.most);
    const steps =
      3 * operandRounding(this.arithmetic).relative + 2 * QUOTIENT_ERROR + expError(0) * Math.log2(1 + among.most);
    const slack = 2 * worstSumRadius(terms, this.arithmetic) + steps * sum(terms);
    const countOf = (ofBefore: Float64Array, ofRest: Float64Array, length: number, margin: number): number => {
      let [before, rest] = [0, sum(ofRest.subarray(0, length))];
      return leading(length, (place) => {
        before += ofBefore[place - 1];
        rest -= ofRest[place - 1];
        return (1 - share) * before + margin < share * rest;
      });
    };
    return {
      exact: countOf(value, value, among.exact, 0),
      least: countOf(high, low, among.least, slack),
      most: Math.min(withTies(countOf(low, high, among.most, -slack), this.weights), among.most),
    };
  }

  /**
   * A kernel compares probabilities with `ratio` times the largest, which rounds twice unless the ratio is a power of
   * two. Or it compares logits with the largest plus ln ratio, where the logarithm and the sum round.
   */
  minP(ratio: number): Count {
    const { length } = this.x;
    if (ratio === 0) return exactly(length);
    const { value, low, high } = this.weights;
    const { relative, floor, flushBelow } = operandRounding(this.arithmetic);
    const [top, logarithm] = [this.logits.value[0], Math.log(ratio)];
    const byProduct = isPowerOfTwo(ratio) ? 0 : 2 * relative;
    // This way has no exponential and no probability, whose two roundings the weights allow for already.
    const bySum = relative * (-logarithm + (top === 0 ? 0 : Math.abs(top + logarithm)) - 2) + byProduct / 2;
    const shift = Math.max(byProduct, bySum) + expError(logarithm) + 2 * U * Math.abs(top);
    const vanishing = (floor + flushBelow) * (1 + sum(value));
    const [lowest, highest] = [
      ratio * low[0] * Math.exp(-shift) - vanishing,
      ratio * high[0] * Math.exp(shift) + vanishing,
    ];
    return {
      exact: leading(length, (place) => value[place] >= ratio),
      least: leading(length, (place) => low[place] > highest),
      most: leading(length, (place) => high[place] >= lowest),
    };
  }

  /** The three filters in their order. Only top-p has a total, and so depends on what came before it. */
  count({ top_k, top_p, min_p, min_p_first }: FilterParams): Count {
    const [byK, byMin] = [this.topK(top_k), this.minP(min_p)];
    return fewestOf(this.topP(top_p, min_p_first ? fewestOf(byK, byMin) : byK), byMin);
  }

  /**
   * Whether a kernel may rank the logit at `later` no lower than that at `earlier`. One with probabilities may
   * rank those.
   */
  maySwap(earlier: number, later: number): boolean {
    const { low, high } = this.params.top_p < 1 || this.params.min_p > 0 ? this.weights : this.logits;
    return high[later] >= low[earlier];
  }

  /** The sum of the weights. */
  get total(): number {
    return sum(this.weights.value);
  }
}
