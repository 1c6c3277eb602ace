/** The gated delta rule in float64, one token of one head at a time. */
import { type InputsOf, valuesOf } from '@opdiff/harness/spec';
import { rowOf, stackRows } from '../rows.ts';
import type { DeltaOperands, DeltaParams } from './gated-delta-rule.ts';

/** What one value head gets from one token. */
export interface Token {
  readonly position: number;
  readonly q: Float64Array;
  readonly k: Float64Array;
  readonly v: Float64Array;
  readonly logDecay: number;
  readonly beta: number;
}

/** Updates one head's state [key_dim, value_dim] and gives the output before its scale. */
export type DeltaStep = (state: Float64Array, token: Token) => Float64Array;

export interface Trajectory {
  readonly y: Float64Array;
  readonly state: Float64Array;
}

export function decay(state: Float64Array, factor: number): void {
  for (let i = 0; i < state.length; i++) state[i] *= factor;
}

/** Sᵀ·key */
export function recall(state: Float64Array, key: Float64Array): Float64Array {
  const width = state.length / key.length;
  const recalled = new Float64Array(width);
  for (let i = 0; i < key.length; i++) {
    const weight = key[i];
    for (let j = 0; j < width; j++) recalled[j] += state[i * width + j] * weight;
  }
  return recalled;
}

/** δ = β·(v − recalled) */
export function correction({ v, beta }: Token, recalled: Float64Array): Float64Array {
  const delta = new Float64Array(v.length);
  for (let j = 0; j < v.length; j++) delta[j] = beta * (v[j] - recalled[j]);
  return delta;
}

/** S += key·δᵀ */
export function store(state: Float64Array, key: Float64Array, delta: Float64Array): void {
  const width = delta.length;
  for (let i = 0; i < key.length; i++) {
    const weight = key[i];
    for (let j = 0; j < width; j++) state[i * width + j] += weight * delta[j];
  }
}

export const deltaStep: DeltaStep = (state, token) => {
  decay(state, Math.exp(token.logDecay));
  store(state, token.k, correction(token, recall(state, token.k)));
  return recall(state, token.q);
};

/** What `run` makes of each value head, from its initial state and its tokens in order. */
export function eachHead<Result>(
  inputs: InputsOf<DeltaOperands>,
  params: DeltaParams,
  run: (initial: Float64Array, tokens: readonly Token[]) => Result,
): Result[] {
  const { tokens, key_heads, value_heads, key_dim, value_dim, head_order } = params;
  const [q, k, v, logDecay, beta] = [inputs.q, inputs.k, inputs.v, inputs.log_decay, inputs.beta].map(valuesOf);
  const states = valuesOf(inputs.state);
  return Array.from({ length: value_heads }, (_, head) => {
    const keyHead = head_order === 'tiled' ? head % key_heads : Math.floor(head / (value_heads / key_heads));
    const own = Array.from({ length: tokens }, (_, position) => {
      const row = position * value_heads + head;
      const keyRow = position * key_heads + keyHead;
      const vectors = { q: rowOf(q, keyRow, key_dim), k: rowOf(k, keyRow, key_dim), v: rowOf(v, row, value_dim) };
      return { position, ...vectors, logDecay: logDecay[row], beta: beta[row] };
    });
    return run(rowOf(states, head, key_dim * value_dim), own);
  });
}

/** Runs one head from its initial state, which is left as it is. The rows of `y` are its tokens, before the scale. */
export function runHead(initial: Float64Array, tokens: readonly Token[], step: DeltaStep): Trajectory {
  const state = initial.slice();
  const width = tokens[0].v.length;
  const y = new Float64Array(tokens.length * width);
  for (const token of tokens) y.set(step(state, token), token.position * width);
  return { y, state };
}

/** The heads' trajectories in the outputs' layouts, with the scale in `y`. */
export function joined(heads: readonly Trajectory[], { tokens, key_dim, value_dim, scale }: DeltaParams): Trajectory {
  const yAt = (row: number): Float64Array =>
    rowOf(heads[row % heads.length].y, Math.floor(row / heads.length), value_dim);
  return {
    y: stackRows(tokens * heads.length, value_dim, yAt).map((value) => scale * value),
    state: stackRows(heads.length, key_dim * value_dim, (head) => heads[head].state),
  };
}
