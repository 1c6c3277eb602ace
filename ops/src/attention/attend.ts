/** What the three attentions share. They differ only in which cached rows a query sees. */
import type { Arithmetic, Bounded, SoftmaxWeights } from '@opdiff/harness/spec';
import {
  accumulatorError,
  bounded,
  operandRadius,
  operandRounding,
  overflowsAccumulator,
  softmaxWeights,
  sum,
  sumsFlushBelow,
  TINY,
  U,
  usesF16,
  weightedMeanRadius,
  worstSumRadius,
} from '@opdiff/harness/spec';

export const ATTENTION_BOUND =
  'Σ p·expm1(e)·|v − y| + R(p·v) + |y|·(R(w)/Z + 14u + 8u·ln Z + 2u·|m|), where w = exp(s − m), Z = Σw, p = w/Z, R bounds a sum, ' +
  'and e = scale·R(q·k) + 2u·|s| + 8u·(1 + m − s + the rises of the running maximum m)';

/** One call of any attention. Keys and values are rows of `head_dim` elements. */
export interface Lookup {
  readonly tokens: number;
  readonly heads: number;
  readonly head_dim: number;
  readonly scale: number;
  readonly q: Float64Array;
  readonly keys: Float64Array;
  readonly values: Float64Array;
  /** The rows that a query attends to. */
  rowsOf(token: number, head: number): readonly number[];
  /** −∞ for none. */
  sinkOf(token: number, head: number): number;
  /** For known faults: changes a query's scores, the last of which is its sink. */
  tamper?(scores: Float64Array, token: number): void;
  /** For known faults: sums the weighted values, whose weights were divided by `total`. */
  addUp?(terms: Float64Array, total: number): number;
}

/** Of scale·Σ terms, where the terms are q·k's products, and `factorSizes` is Σ|q| + Σ|k|. */
function scoreRadius(terms: Float64Array, factorSizes: number, scale: number, arithmetic: Arithmetic): number {
  let termSizes = 0;
  let squares = 0;
  for (let i = 0; i < terms.length; i++) {
    termSizes += Math.abs(terms[i]);
    squares += terms[i] * terms[i];
  }
  if (overflowsAccumulator(termSizes * Math.max(scale, 1), arithmetic)) return Infinity;
  const size = Math.abs(sum(terms));
  // Independent draws that round to nearest in f32 err like √n.
  const errorsCancel = arithmetic.independent && accumulatorError(arithmetic) === U;
  const likely = errorsCancel ? 4 * Math.sqrt(terms.length) * U * (size + Math.sqrt(squares)) : Infinity;
  const summed = Math.min(likely, worstSumRadius(terms, arithmetic));
  const { relative, floor } = operandRounding(arithmetic);
  // A kernel may scale q, or both q and k, before it rounds and multiplies them, or scale the sum in its accumulator.
  const rounded = 2 * (U + relative) * termSizes + (relative + accumulatorError(arithmetic)) * size;
  return scale * (summed + rounded) + (floor + TINY) * Math.max(scale, 1) * (factorSizes + terms.length);
}

/** What f16 flushes take from a score: the products of a subnormal q or k, scaled or not, and the score itself. */
function flushedScore(q: Float64Array, k: Float64Array, scale: number, arithmetic: Arithmetic): number {
  const { flushBelow } = operandRounding(arithmetic);
  let lost = flushBelow;
  for (let i = 0; i < q.length; i++) {
    const product = scale * Math.abs(q[i] * k[i]);
    const least = Math.min(Math.abs(q[i]), Math.abs(k[i])) * Math.min(scale, 1);
    // The sum's own radius has the flushes of unscaled products only.
    lost += least < flushBelow ? product : Math.min(product, sumsFlushBelow(arithmetic));
  }
  return lost;
}

/** Room for one query's work, with one more slot for its sink. It is reused while the lists are equally long. */
class Slots {
  readonly scores: Bounded;
  /** One element of each value. The sink has none, so the last stays zero. */
  readonly column: Float64Array;
  readonly terms: Float64Array;

  constructor(rows: number) {
    this.scores = bounded(rows + 1);
    this.column = new Float64Array(rows + 1);
    this.terms = new Float64Array(rows + 1);
  }
}

class Attender {
  private readonly lookup: Lookup;
  private readonly arithmetic: Arithmetic;
  private readonly products: Float64Array;
  private slots = new Slots(0);

  constructor(lookup: Lookup, arithmetic: Arithmetic) {
    this.lookup = lookup;
    this.arithmetic = arithmetic;
    this.products = new Float64Array(lookup.head_dim);
  }

  attend(token: number, head: number, y: Bounded): void {
    const { lookup, arithmetic } = this;
    const rows = lookup.rowsOf(token, head);
    if (rows.length === 0) return;
    if (this.slots.terms.length !== rows.length + 1) this.slots = new Slots(rows.length);
    const { scores } = this.slots;
    const start = (token * lookup.heads + head) * lookup.head_dim;
    this.score(start, rows);
    const sink = lookup.sinkOf(token, head);
    scores.value[rows.length] = sink;
    scores.radius[rows.length] = sink > -Infinity ? operandRadius(sink, arithmetic) : 0;
    lookup.tamper?.(scores.value, token);
    this.blend(start, rows, softmaxWeights(scores.value, scores.radius, arithmetic), y);
  }

  private score(start: number, rows: readonly number[]): void {
    const { arithmetic, products } = this;
    const { head_dim, scale, q, keys } = this.lookup;
    const { scores } = this.slots;
    for (let j = 0; j < rows.length; j++) {
      const key = rows[j] * head_dim;
      let factorSizes = 0;
      for (let i = 0; i < head_dim; i++) {
        products[i] = q[start + i] * keys[key + i];
        factorSizes += Math.abs(q[start + i]) + Math.abs(keys[key + i]);
      }
      scores.value[j] = scale * sum(products);
      if (arithmetic.valuesOnly) continue;
      scores.radius[j] = scoreRadius(products, factorSizes, scale, arithmetic);
      if (arithmetic.looseF16 && usesF16(arithmetic)) {
        const [query, cached] = [q.subarray(start, start + head_dim), keys.subarray(key, key + head_dim)];
        scores.radius[j] += flushedScore(query, cached, scale, arithmetic);
      }
    }
  }

  private blend(start: number, rows: readonly number[], softmax: SoftmaxWeights, y: Bounded): void {
    const { head_dim, values, addUp } = this.lookup;
    const { column, terms } = this.slots;
    const { weights, total } = softmax;
    for (let i = 0; i < head_dim; i++) {
      for (let j = 0; j < rows.length; j++) {
        column[j] = values[rows[j] * head_dim + i];
        terms[j] = weights[j] * column[j];
      }
      y.value[start + i] = addUp?.(terms, total) ?? sum(terms);
      if (!this.arithmetic.valuesOnly)
        y.radius[start + i] = weightedMeanRadius(softmax, column, terms, this.arithmetic);
    }
  }
}

export function attend(lookup: Lookup, arithmetic: Arithmetic): Bounded {
  const y = bounded(lookup.tokens * lookup.heads * lookup.head_dim);
  const attender = new Attender(lookup, arithmetic);
  for (let token = 0; token < lookup.tokens; token++) {
    for (let head = 0; head < lookup.heads; head++) attender.attend(token, head, y);
  }
  return y;
}
