import { CORRECTLY_ROUNDED, f32, flushed, loose, type Round } from '@opdiff/harness/simulate/arithmetic';
import { roundTo, type VariantOf, valuesOf } from '@opdiff/harness/spec';
import type { DeltaOperands, DeltaParams } from './gated-delta-rule.ts';
import { hasTokens, type PooledSequence, pooledSequences } from './state-pool.ts';

type Variant = VariantOf<DeltaParams, DeltaOperands>;
type Vector = readonly number[];

/** One value head. The state and the values are held by column, since columns never meet. */
interface Head {
  readonly q: readonly Vector[];
  readonly k: readonly Vector[];
  readonly logDecay: Vector;
  readonly beta: Vector;
  readonly values: readonly Vector[];
  readonly state: Vector[];
}

/** Updates the head's state, and gives its outputs by column. The scale is already in q. */
type Method = (head: Head) => number[][];

interface Hardware {
  exp(x: number): number;
  /** What the operands of a product are rounded to. */
  readonly operand: Round;
}

const sequence = <T>(length: number, at: (index: number) => T): T[] => Array.from({ length }, (_, index) => at(index));

function dot(a: Vector, b: Vector, operand: Round): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum = f32(sum + f32(operand(a[i]) * operand(b[i])));
  return sum;
}

/** Token by token. The decay multiplies Sᵀk afterwards, and the state is stored in the operand format. */
function sequential({ exp, operand }: Hardware): Method {
  return ({ q, k, logDecay, beta, values, state }) =>
    values.map((v, j) =>
      v.map((value, t) => {
        const alpha = exp(logDecay[t]);
        const delta = f32(f32(beta[t] * value) - f32(beta[t] * f32(alpha * dot(state[j], k[t], operand))));
        state[j] = state[j].map((held, i) => operand(f32(f32(alpha * held) + f32(operand(k[t][i]) * delta))));
        return dot(state[j], q[t], operand);
      }),
    );
}

/** The inverse of I + L, for a strictly lower triangular L given by its ragged rows. */
function invertUnitLower(lower: readonly Vector[]): Vector[] {
  const inverse: Vector[] = [];
  for (const [t, row] of lower.entries()) {
    const columnOf = (s: number): Vector => inverse.map((earlier) => earlier[s] ?? 0);
    inverse.push([...sequence(t, (s) => -dot(row, columnOf(s), f32)), 1]);
  }
  return inverse;
}

/** A whole chunk by matrix products, as in flash-linear-attention and transformers. */
function wholeChunk({ q, k, logDecay, beta, values, state }: Head, { exp, operand }: Hardware): number[][] {
  let running = 0;
  const total = logDecay.map((step) => {
    running = f32(running + step);
    return running;
  });
  const between = (t: number, s: number): number => exp(f32(total[t] - total[s]));
  const last = k.length - 1;
  const lower = k.map((key, t) => sequence(t, (s) => f32(f32(beta[t] * dot(key, k[s], operand)) * between(t, s))));
  const inverse = invertUnitLower(lower);
  const keyColumns = (weight: (t: number) => number): Vector[] =>
    k[0].map((_, i) => k.map((key, t) => f32(key[i] * weight(t))));
  const recallKeys = keyColumns((t) => f32(beta[t] * exp(total[t])));
  const recallRows = inverse.map((row) => recallKeys.map((column) => dot(row, column, operand)));
  const storeKeys = keyColumns((t) => between(last, t));
  const attention = q.map((query, t) => sequence(t + 1, (s) => f32(dot(query, k[s], operand) * between(t, s))));
  return values.map((v, j) => {
    const before = state[j];
    const gated = v.map((value, t) => f32(beta[t] * value));
    const delta = inverse.map((row, t) => f32(dot(row, gated, operand) - dot(recallRows[t], before, operand)));
    state[j] = before.map((held, i) => f32(f32(held * exp(total[last])) + dot(storeKeys[i], delta, operand)));
    return q.map((query, t) =>
      f32(f32(exp(total[t]) * dot(query, before, operand)) + dot(attention[t], delta, operand)),
    );
  });
}

function chunked(size: number, hardware: Hardware): Method {
  return ({ q, k, logDecay, beta, values, state }) => {
    const chunks = sequence(Math.ceil(k.length / size), (chunk) => {
      const cut = <T>(list: readonly T[]): T[] => list.slice(chunk * size, (chunk + 1) * size);
      const part = { q: cut(q), k: cut(k), logDecay: cut(logDecay), beta: cut(beta), values: values.map(cut), state };
      return wholeChunk(part, hardware);
    });
    return values.map((_, j) => chunks.flatMap((columns) => columns[j]));
  };
}

/** Each sequence on its own, so chunks count from its first token. */
function byHead(method: Method): Variant['compute'] {
  return (inputs, { tokens, key_heads, value_heads, key_dim, value_dim, head_order, scale }) => {
    const [q, k, v] = [inputs.q, inputs.k, inputs.v].map(valuesOf);
    const state = valuesOf(inputs.state).slice();
    const y = new Float64Array(v.length);
    const run = ({ start, end, slot, hasState }: PooledSequence, h: number): void => {
      const keyHead = head_order === 'grouped' ? Math.floor((h * key_heads) / value_heads) : h % key_heads;
      const eachToken = <T>(at: (t: number) => T): T[] => sequence(end - start, (t) => at(start + t));
      const vectors = (all: Float64Array, factor: number): Vector[] =>
        eachToken((t) => sequence(key_dim, (i) => f32(factor * all[(t * key_heads + keyHead) * key_dim + i])));
      const valueAt = (t: number, j: number): number => (t * value_heads + h) * value_dim + j;
      const stateAt = (i: number, j: number): number => ((slot * value_heads + h) * key_dim + i) * value_dim + j;
      const head: Head = {
        q: vectors(q, f32(scale)),
        k: vectors(k, 1),
        logDecay: eachToken((t) => inputs.log_decay.data[t * value_heads + h]),
        beta: eachToken((t) => inputs.beta.data[t * value_heads + h]),
        values: sequence(value_dim, (j) => eachToken((t) => v[valueAt(t, j)])),
        state: sequence(value_dim, (j) => sequence(key_dim, (i) => (hasState ? state[stateAt(i, j)] : 0))),
      };
      for (const [j, column] of method(head).entries()) {
        for (let t = start; t < end; t++) y[valueAt(t, j)] = column[t - start];
        for (let i = 0; i < key_dim; i++) state[stateAt(i, j)] = head.state[j][i];
      }
    };
    for (const own of pooledSequences(inputs, tokens).filter(hasTokens)) {
      for (let h = 0; h < value_heads; h++) run(own, h);
    }
    return { y, state };
  };
}

const { exp } = CORRECTLY_ROUNDED;

export const deltaRuleVariants: Variant[] = [
  { name: 'sequential, exp too high', compute: byHead(sequential({ exp: loose(1).exp, operand: flushed })) },
  { name: 'chunks of 16, exp too high', compute: byHead(chunked(16, { exp: loose(1).exp, operand: flushed })) },
  { name: 'chunks of 64, exp too low', compute: byHead(chunked(64, { exp: loose(-1).exp, operand: f32 })) },
  {
    name: 'sequential, f16 state',
    precision: { operands: 'f16' },
    compute: byHead(sequential({ exp, operand: (x) => roundTo('f16', x) })),
  },
  {
    name: 'chunks of 64, bf16 operands',
    precision: { operands: 'bf16' },
    compute: byHead(chunked(64, { exp, operand: (x) => roundTo('bf16', x) })),
  },
];
