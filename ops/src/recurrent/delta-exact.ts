/** Inputs on which no form of the gated delta rule rounds anything, in any format. */
import { recall, store, type Token } from './delta-recurrence.ts';

/** bf16, which has the fewest digits, holds every integer up to this. */
const MAX_EXACT = 256;

/**
 * With exp(0) = 1, a β of 0 or 1 and integer operands, every product and every partial sum is an integer. If no two keys
 * share an element, they are orthogonal, and the matrix that a chunked kernel inverts is the identity. Sequential and
 * chunked forms then add up the same terms, and the sum of their sizes bounds every intermediate. This gives that sum for
 * each element of y before its scale, or nothing if the head may round.
 */
export function exactTermSizes(initial: Float64Array, tokens: readonly Token[]): Float64Array | undefined {
  const isWhole = ({ q, k, v, beta, logDecay }: Token): boolean =>
    logDecay === 0 && (beta === 0 || beta === 1) && [q, k, v].every((vector) => vector.every(isSmallInteger));
  if (!tokens.every(isWhole) || !initial.every(isSmallInteger)) return undefined;
  const [{ k: firstKey, v: firstValue }] = tokens;
  if (firstKey.some((_, i) => tokens.filter(({ k }) => k[i] !== 0).length > 1)) return undefined;

  const sizes = (vector: Float64Array): Float64Array => vector.map(Math.abs);
  const state = sizes(initial);
  const y = new Float64Array(tokens.length * firstValue.length);
  for (const { q, k, v, position } of tokens) {
    // A chunked kernel forms q·k for every pair of tokens, and masks afterwards.
    if (sizes(q).reduce((total, size) => total + size) > MAX_EXACT || k.some((size) => Math.abs(size) > 1))
      return undefined;
    const recalled = recall(state, sizes(k));
    store(
      state,
      sizes(k),
      recalled.map((size, j) => size + Math.abs(v[j])),
    );
    y.set(recall(state, sizes(q)), position * v.length);
  }
  return state.every(isSmallInteger) && y.every(isSmallInteger) ? y : undefined;
}

function isSmallInteger(value: number): boolean {
  return Number.isInteger(value) && Math.abs(value) <= MAX_EXACT;
}
