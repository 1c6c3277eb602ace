/** The radius of the gated delta rule, from perturbed runs: radii carried through a recurrence blow up. */

import { InputVector, WeightRow } from '@opdiff/harness/bounds/dot-factors';
import { DotRule, dotRadius, Terms } from '@opdiff/harness/bounds/dot-radius';
import { PairTotals } from '@opdiff/harness/bounds/dot-totals';
import { eachRun, MARGIN, RUNS, spreadRadius } from '@opdiff/harness/bounds/perturb';
import type { Arithmetic } from '@opdiff/harness/spec';
import {
  accumulatorError,
  expError,
  F32_ARITHMETIC,
  flushRadius,
  isNarrowPrecision,
  isPowerOfTwo,
  narrowedRadius,
  operandRounding,
  Stream,
  sumsFlushBelow,
  TINY,
  U,
} from '@opdiff/harness/spec';
import { exactTermSizes } from './delta-exact.ts';
import type { DeltaStep, Token, Trajectory } from './delta-recurrence.ts';
import { correction, decay, deltaStep, recall, runHead, store } from './delta-recurrence.ts';

/** Chunked kernels work on this many tokens at once. */
export const CHUNK = 64;

/** Signs come from a ring, since a hash for each element of the state would cost more than the step. A power of two. */
const SIGN_COUNT = 4096;
const GROW = new Int8Array(SIGN_COUNT).fill(1);
const SHRINK = new Int8Array(SIGN_COUNT).fill(-1);
const DRAWS = new Stream('delta rule');
const RANDOM = GROW.map((_, index) => (DRAWS.bits(index) < 0 ? -1 : 1));

/** For each stage, a ring of signs: whether an element grows or shrinks. */
type Signs = Readonly<Record<'decay' | 'delta' | 'state', Int8Array>>;

/**
 * Four runs keep one sign for a stage throughout, since a repeated key or decay repeats its error; any two stages agree
 * in half of them. Four more start at another place in the random ring for each token.
 */
const SIGNS_BY_RUN: readonly Signs[] = [
  { decay: GROW, delta: GROW, state: GROW },
  { decay: GROW, delta: SHRINK, state: SHRINK },
  { decay: SHRINK, delta: GROW, state: SHRINK },
  { decay: SHRINK, delta: SHRINK, state: GROW },
  ...new Array<Signs>(RUNS / 2).fill({ decay: RANDOM, delta: RANDOM, state: RANDOM }),
];

/** What one token's stages may be off by, given exact inputs. */
interface StageRadii {
  /** Relative. */
  readonly decay: number;
  readonly delta: Float64Array;
  readonly y: Float64Array;
}

/** The relative error of storing a value: in f32, and in whatever the kernel declares. */
function storageError(arithmetic: Arithmetic): number {
  return accumulatorError(arithmetic) + operandRounding(arithmetic).relative;
}

/** A stored value below this may become zero. */
export function storageFlushBelow(arithmetic: Arithmetic): number {
  return Math.max(operandRounding(arithmetic).flushBelow, sumsFlushBelow(arithmetic));
}

/**
 * A chunked kernel adds up each token's k·δᵀ afresh, so the error of a term stays even when a later token has
 * overwritten the term itself. Each has its own exp, and two products that are stored.
 */
function termError(arithmetic: Arithmetic): number {
  return expError(0) + 2 * storageError(arithmetic);
}

function norm(vector: Float64Array): number {
  let squares = 0;
  for (let i = 0; i < vector.length; i++) squares += vector[i] * vector[i];
  return Math.sqrt(squares);
}

/** The radius of Sᵀ·key, for each column. */
function recallRadii(state: Float64Array, key: Float64Array, arithmetic: Arithmetic): Float64Array {
  const width = state.length / key.length;
  const column = new Float64Array(key.length);
  const [vector, rule] = [new InputVector(key), new DotRule(arithmetic)];
  const terms = new Terms();
  return new Float64Array(width).map((_, j) => {
    for (let i = 0; i < key.length; i++) column[i] = state[i * width + j];
    return dotRadius(
      terms.set(new PairTotals([column], [key], 'squares').at(0, 0)),
      new WeightRow(column),
      vector,
      rule,
    );
  });
}

/** exp's own error, and that of the running sum of log α from which a chunked kernel subtracts. */
function decayRadius(tokens: readonly Token[], { position, logDecay }: Token): number {
  let runningSum = 0;
  for (let t = Math.max(0, position - CHUNK + 1); t <= position; t++) runningSum += Math.abs(tokens[t].logDecay);
  return expError(logDecay) + 2 * U * runningSum;
}

/** Runs the exact rule, noting the stages' radii, and for each column the root sum square of all its decayed terms. */
function measure(
  initial: Float64Array,
  tokens: readonly Token[],
  arithmetic: Arithmetic,
): { exact: Trajectory; stages: StageRadii[]; termSizes: Float64Array } {
  const width = tokens[0].v.length;
  const termSizes = new Float64Array(width);
  for (let i = 0; i < initial.length; i++) termSizes[i % width] += initial[i] * initial[i];
  for (let j = 0; j < width; j++) termSizes[j] = Math.sqrt(termSizes[j]);
  const [stored, term] = [storageError(arithmetic), termError(arithmetic)];
  const flushBelow = storageFlushBelow(arithmetic);
  const stages: StageRadii[] = [];
  const exact = runHead(initial, tokens, (state, token) => {
    const { q, k, v, beta } = token;
    const [alpha, keySize, querySize] = [Math.exp(token.logDecay), norm(k), norm(q)];
    decay(state, alpha);
    const recalled = recall(state, k);
    const delta = correction(token, recalled);
    const deltaRadii = recallRadii(state, k, arithmetic).map((radius, j) => {
      // Three roundings: β·v, β·Sᵀk and their difference.
      const rounded = 3 * stored * (Math.abs(v[j]) + Math.abs(recalled[j]));
      const moved = Math.abs(beta) * (radius + rounded + (term * keySize * alpha * termSizes[j]) / MARGIN);
      // A flush of β takes all of δ. Else it may take v, Sᵀk or δ itself.
      if (Math.abs(beta) < flushBelow) return moved + Math.abs(delta[j]);
      const lost = flushRadius(v[j], flushBelow) + flushRadius(recalled[j], flushBelow, radius);
      return moved + Math.abs(beta) * lost + flushRadius(delta[j], flushBelow, moved);
    });
    store(state, k, delta);
    for (let j = 0; j < width; j++) termSizes[j] = Math.hypot(alpha * termSizes[j], keySize * delta[j]);
    const y = recallRadii(state, q, arithmetic).map((radius, j) => radius + 2 * term * querySize * termSizes[j]);
    stages.push({ decay: decayRadius(tokens, token) + (alpha < flushBelow ? 1 : 0), delta: deltaRadii, y });
    return recall(state, q);
  });
  return { exact, stages, termSizes };
}

/**
 * S = α·S + k·δᵀ, with each sum and each new term moved by `rounding` times itself. Gives Sᵀq, to save a pass.
 * Where the sign says shrink, what may be flushed is: a loss that comes back at every token then adds up as it would.
 */
function updateRoughly(
  state: Float64Array,
  { q, k }: Token,
  change: { alpha: number; delta: Float64Array },
  noise: { rounding: number; flushBelow: number; signs: Int8Array; start: number },
): Float64Array {
  const { alpha, delta } = change;
  const { rounding, flushBelow, signs, start } = noise;
  const y = new Float64Array(delta.length);
  for (let i = 0, at = 0; i < k.length; i++) {
    for (let j = 0; j < delta.length; j++, at++) {
      const added = k[i] * delta[j];
      const sum = alpha * state[at] + added;
      const place = (start + 2 * at) & (SIGN_COUNT - 2);
      state[at] = sum + rounding * (signs[place] * sum + signs[place + 1] * added);
      if (flushBelow > 0 && signs[place] < 0) {
        if (Math.min(Math.abs(k[i]), Math.abs(added)) < flushBelow) state[at] -= added;
        if (Math.abs(state[at]) < flushBelow) state[at] = 0;
      }
      y[j] += state[at] * q[i];
    }
  }
  return y;
}

function perturbedStep(stages: readonly StageRadii[], run: number, arithmetic: Arithmetic): DeltaStep {
  const signs = SIGNS_BY_RUN[run];
  const starts = DRAWS.fork(String(run));
  // The decayed state, the new term and their sum are each rounded, and |αS| ≤ |S| + |kδ|.
  const rounding = 2 * storageError(arithmetic);
  const flushBelow = storageFlushBelow(arithmetic);
  return (state, token) => {
    const radii = stages[token.position];
    const start = starts.integer(token.position, 0, SIGN_COUNT - 1);
    const alpha = Math.exp(token.logDecay) * (1 + signs.decay[start] * radii.decay);
    const recalled = recall(state, token.k);
    decay(recalled, alpha);
    const delta = correction(token, recalled);
    for (let j = 0; j < delta.length; j++) {
      delta[j] += (delta[j] < 0 ? -1 : 1) * signs.delta[(start + 1 + j) % SIGN_COUNT] * radii.delta[j];
    }
    return updateRoughly(
      state,
      token,
      { alpha, delta },
      { rounding, flushBelow, signs: signs.state, start: start + 1 + delta.length },
    );
  };
}

function boundByRuns(
  initial: Float64Array,
  tokens: readonly Token[],
  arithmetic: Arithmetic,
): { value: Trajectory; radius: Trajectory } {
  const width = tokens[0].v.length;
  const { exact, stages, termSizes } = measure(initial, tokens, arithmetic);
  const runs = eachRun((run) => runHead(initial, tokens, perturbedStep(stages, run, arithmetic)));
  const [outputs, states] = [runs.map(({ y }) => y), runs.map(({ state }) => state)];
  // Each element of a column, and each product with one, may underflow.
  const floor = 2 * tokens[0].k.length * (TINY + operandRounding(arithmetic).floor);
  const y = spreadRadius(exact.y, outputs, [{ length: width, stride: 1 }]).map(
    (spread, i) => spread + stages[Math.floor(i / width)].y[i % width] + floor,
  );
  const term = 2 * termError(arithmetic);
  const flushBelow = storageFlushBelow(arithmetic);
  const state = spreadRadius(exact.state, states, [{ length: initial.length / width, stride: width }]).map(
    (spread, i) => spread + term * termSizes[i % width] + floor + flushRadius(exact.state[i], flushBelow, spread),
  );
  return { value: exact, radius: { y, state } };
}

/**
 * Where only the scale can round. It rounds once itself, and so does each term that carries it. After the first term,
 * each addition rounds too; there are fewer of them than the sum of the terms' sizes, which are integers.
 */
function scaleRadius(termSizes: number, scale: number, arithmetic: Arithmetic): number {
  if (termSizes === 0 || isPowerOfTwo(scale)) return 0;
  const relative = narrowedRadius(scale, arithmetic, 0) / scale;
  return termSizes * (2 * relative + (termSizes - 1) * accumulatorError(arithmetic));
}

/** One head's exact trajectory and its radii, both before the scale. */
export function boundHead(
  initial: Float64Array,
  tokens: readonly Token[],
  scale: number,
  arithmetic: Arithmetic,
): { value: Trajectory; radius: Trajectory } {
  if (arithmetic.valuesOnly) {
    const value = runHead(initial, tokens, deltaStep);
    return { value, radius: { y: new Float64Array(value.y.length), state: new Float64Array(initial.length) } };
  }
  const termSizes = isNarrowPrecision(arithmetic) ? exactTermSizes(initial, tokens) : undefined;
  if (termSizes === undefined) return boundByRuns(initial, tokens, arithmetic);
  const { value, radius } = boundByRuns(initial, tokens, F32_ARITHMETIC);
  const y = radius.y.map((own, i) => own + scaleRadius(termSizes[i], scale, arithmetic));
  return { value, radius: { y, state: radius.state } };
}
