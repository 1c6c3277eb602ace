/** The gated delta rule in float64, one token of one head at a time. */
import { type InputsOf, valuesOf } from '@opdiff/harness/spec';
import { rowOf } from '../rows.ts';
import type { DeltaOperands, DeltaParams } from './gated-delta-rule.ts';
import { hasTokens, pooledSequences } from './state-pool.ts';

/** What one value head gets from one token. */
export interface Token {
  /** Within its sequence. */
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

/** One value head of one sequence. */
export interface Head {
  readonly initial: Float64Array;
  readonly tokens: readonly Token[];
  /** Among the rows of y, that of its first token; and among the matrices of the state, its own. */
  readonly firstRow: number;
  readonly matrix: number;
}

export function headsOf(inputs: InputsOf<DeltaOperands>, params: DeltaParams): Head[] {
  const { key_heads, value_heads, key_dim, value_dim, head_order } = params;
  const [q, k, v, logDecay, beta] = [inputs.q, inputs.k, inputs.v, inputs.log_decay, inputs.beta].map(valuesOf);
  const states = valuesOf(inputs.state);
  const size = key_dim * value_dim;
  const sequences = pooledSequences(inputs, params.tokens).filter(hasTokens);
  return sequences.flatMap(({ start, end, slot, hasState }) =>
    Array.from({ length: value_heads }, (_, head) => {
      const keyHead = head_order === 'tiled' ? head % key_heads : Math.floor(head / (value_heads / key_heads));
      const tokens = Array.from({ length: end - start }, (_, position) => {
        const row = (start + position) * value_heads + head;
        const keyRow = (start + position) * key_heads + keyHead;
        const vectors = { q: rowOf(q, keyRow, key_dim), k: rowOf(k, keyRow, key_dim), v: rowOf(v, row, value_dim) };
        return { position, ...vectors, logDecay: logDecay[row], beta: beta[row] };
      });
      const matrix = slot * value_heads + head;
      const initial = hasState ? rowOf(states, matrix, size) : new Float64Array(size);
      return { initial, tokens, firstRow: start * value_heads + head, matrix };
    }),
  );
}

/** Runs one head from its initial state, which is left as it is. The rows of `y` are its tokens, before the scale. */
export function runHead(initial: Float64Array, tokens: readonly Token[], step: DeltaStep): Trajectory {
  const state = initial.slice();
  const width = tokens[0].v.length;
  const y = new Float64Array(tokens.length * width);
  for (const token of tokens) y.set(step(state, token), token.position * width);
  return { y, state };
}

/** The heads' trajectories in the outputs' layouts, with the scale in `y`. Slots without a head hold what `idle` does. */
export function joined(
  heads: readonly Head[],
  trajectories: readonly Trajectory[],
  idle: Float64Array,
  { tokens, value_heads, value_dim, scale }: DeltaParams,
): Trajectory {
  const y = new Float64Array(tokens * value_heads * value_dim);
  const state = idle.slice();
  for (const [index, head] of heads.entries()) {
    const own = trajectories[index];
    state.set(own.state, head.matrix * own.state.length);
    for (const { position } of head.tokens) {
      y.set(rowOf(own.y, position, value_dim), (head.firstRow + position * value_heads) * value_dim);
    }
  }
  return { y: y.map((value) => scale * value), state };
}
