/** What the three attentions share. They differ only in which cached rows a query sees. */
import { accumulatorError, overflowsAccumulator } from '@opdiff/harness/bounds/functions';
import { softmaxWeights, weightedMeanRadius } from '@opdiff/harness/bounds/softmax';
import { sum, sumRadius, worstSumRadius } from '@opdiff/harness/bounds/sum';
import { operandRounding, TINY, U } from '@opdiff/harness/bounds/units';
import { type Bounded, bounded } from '@opdiff/harness/expected';
import type { Arithmetic } from '@opdiff/harness/precision';

export const ATTENTION_BOUND =
  'Σ p·expm1(e)·|v − y| + R(p·v) + |y|·(R(w)/Z + 6u + 2u·|m|), where w = exp(s − m), Z = Σw, p = w/Z, R bounds a sum, ' +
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

/** Of scale·Σ terms, where the terms are the products of `query` and `key`. */
function scoreRadius(
  query: Float64Array,
  key: Float64Array,
  terms: Float64Array,
  scale: number,
  arithmetic: Arithmetic,
): number {
  let termSizes = 0;
  let querySizes = 0;
  let keySizes = 0;
  for (let i = 0; i < terms.length; i++) {
    termSizes += Math.abs(terms[i]);
    querySizes += Math.abs(query[i]);
    keySizes += Math.abs(key[i]);
  }
  const size = Math.abs(scale);
  if (overflowsAccumulator(termSizes * Math.max(size, 1), arithmetic)) return Infinity;
  const { relative, floor } = operandRounding(arithmetic);
  const summed = arithmetic.independent ? sumRadius(terms, arithmetic) : worstSumRadius(terms, arithmetic);
  // A kernel may scale q, or both q and k, before it rounds and multiplies them, or scale the sum in its accumulator.
  const rounded = 2 * (U + relative) * termSizes + (relative + accumulatorError(arithmetic)) * Math.abs(sum(terms));
  return size * (summed + rounded) + (floor + TINY) * Math.max(size, 1) * (querySizes + keySizes + terms.length);
}

/** The scores of one query, with its sink last. */
function scoresOf(
  lookup: Lookup,
  token: number,
  head: number,
  rows: readonly number[],
  arithmetic: Arithmetic,
): Bounded {
  const { heads, head_dim, scale, q, keys } = lookup;
  const start = (token * heads + head) * head_dim;
  const query = q.subarray(start, start + head_dim);
  const scores = bounded(rows.length + 1);
  const terms = new Float64Array(head_dim);
  for (let j = 0; j < rows.length; j++) {
    const key = keys.subarray(rows[j] * head_dim, (rows[j] + 1) * head_dim);
    for (let i = 0; i < head_dim; i++) terms[i] = query[i] * key[i];
    scores.value[j] = scale * sum(terms);
    if (!arithmetic.valuesOnly) scores.radius[j] = scoreRadius(query, key, terms, scale, arithmetic);
  }
  const sink = lookup.sinkOf(token, head);
  scores.value[rows.length] = sink;
  if (sink > -Infinity) scores.radius[rows.length] = operandRounding(arithmetic).relative * Math.abs(sink);
  lookup.tamper?.(scores.value, token);
  return scores;
}

function attendOnce(lookup: Lookup, token: number, head: number, arithmetic: Arithmetic, y: Bounded): void {
  const { heads, head_dim, values } = lookup;
  const rows = lookup.rowsOf(token, head);
  if (rows.length === 0) return;
  const scores = scoresOf(lookup, token, head, rows, arithmetic);
  const softmax = softmaxWeights(scores.value, scores.radius, arithmetic);
  // The last of each stays zero: a sink has no value.
  const column = new Float64Array(rows.length + 1);
  const terms = new Float64Array(rows.length + 1);
  const start = (token * heads + head) * head_dim;
  for (let i = 0; i < head_dim; i++) {
    for (let j = 0; j < rows.length; j++) {
      column[j] = values[rows[j] * head_dim + i];
      terms[j] = softmax.weights[j] * column[j];
    }
    y.value[start + i] = lookup.addUp?.(terms, softmax.total) ?? sum(terms);
    if (!arithmetic.valuesOnly) y.radius[start + i] = weightedMeanRadius(softmax, column, terms, arithmetic);
  }
}

export function attend(lookup: Lookup, arithmetic: Arithmetic): Bounded {
  const y = bounded(lookup.tokens * lookup.heads * lookup.head_dim);
  for (let token = 0; token < lookup.tokens; token++) {
    for (let head = 0; head < lookup.heads; head++) attendOnce(lookup, token, head, arithmetic, y);
  }
  return y;
}
