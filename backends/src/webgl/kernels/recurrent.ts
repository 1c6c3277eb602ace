import { builtin } from '../builtin.ts';
import { CELL_SIDE, type Fragment } from '../glsl/natives.ts';
import { type Cube, type Matrix, type Real, real, type Vector } from '../pass.ts';
import type { Plan } from '../plan.ts';
import { isBatch, type Sequences, sequenceOfTokens } from '../state-pool.ts';
import { entry, reshaped, sliced, type TextureView } from '../view.ts';

function logDecayOf(this: Fragment, a: Matrix, rate: Vector, dtBias: Vector, isLog: boolean): number {
  const head = this.thread.x;
  const slope = isLog ? -Math.exp(rate[head]) : rate[head];
  return slope * this.softplus(a[this.thread.y][head] + dtBias[head]);
}

function betaOf(this: Fragment, b: Matrix): number {
  return this.sigmoid(b[this.thread.y][this.thread.x]);
}

export const delta_gates = builtin<'delta_gates'>(({ a, b, rate, dt_bias, log_decay, beta }, { rate_form }, plan) => {
  plan.draw(log_decay, logDecayOf, a, rate, dt_bias, rate_form === 'log');
  plan.draw(beta, betaOf, b);
});

// Value head h reads key head ⌊h / run⌋ % keyHeads, which covers both head orders.

function correction(
  this: Fragment,
  state: Cube,
  k: Matrix,
  v: Matrix,
  logDecay: Vector,
  beta: Vector,
  run: number,
  keyHeads: number,
  keyDim: number,
): number {
  const head = this.thread.y;
  const keyHead = this.rem(this.div(head, run), keyHeads);
  let recalled = 0;
  for (let i = 0; i < keyDim; i++) {
    recalled += state[head][i][this.thread.x] * k[keyHead][i];
  }
  return beta[head] * (v[head][this.thread.x] - this.decay(logDecay[head]) * recalled);
}

function advance(
  this: Fragment,
  state: Cube,
  k: Matrix,
  delta: Matrix,
  logDecay: Vector,
  run: number,
  keyHeads: number,
): number {
  const head = this.thread.z;
  const keyHead = this.rem(this.div(head, run), keyHeads);
  const kept = this.decay(logDecay[head]) * state[head][this.thread.y][this.thread.x];
  return kept + k[keyHead][this.thread.y] * delta[head][this.thread.x];
}

function readOut(
  this: Fragment,
  state: Cube,
  q: Matrix,
  run: number,
  keyHeads: number,
  keyDim: number,
  scale: Real,
): number {
  const head = this.thread.y;
  const keyHead = this.rem(this.div(head, run), keyHeads);
  let sum = 0;
  for (let i = 0; i < keyDim; i++) {
    sum += state[head][i][this.thread.x] * q[keyHead][i];
  }
  return scale * sum;
}

function slotOfToken(this: Fragment, seqOf: Vector, slots: Vector): number {
  const seq = seqOf[this.thread.x];
  if (seq < 0) return -1;
  return slots[seq];
}

/** The state that a token goes on from. */
function stateBefore(
  this: Fragment,
  pool: Cube,
  seqOf: Vector,
  starts: Vector,
  slots: Vector,
  hasState: Vector,
  token: number,
  heads: number,
): number {
  const seq = seqOf[token];
  if (seq < 0 || (starts[seq] === token && hasState[seq] === 0)) return 0;
  return pool[slots[seq] * heads + this.thread.z][this.thread.y][this.thread.x];
}

type Step = (token: number, current: TextureView, next: TextureView) => void;

function stepThroughOne(plan: Plan, state: TextureView, tokens: number, step: Step): void {
  let [current, next] = [state, plan.scratch('f32', state.shape)];
  for (let token = 0; token < tokens; token++) {
    step(token, current, next);
    [current, next] = [next, current];
  }
  if (current !== state) plan.copy(state, current);
}

/** Passes are planned before the sequences are known, so each token takes its state from the pool and puts it back. */
function stepThroughBatch(plan: Plan, pool: TextureView, sequences: Sequences, tokens: number, step: Step): void {
  const { seq_starts, state_slots, has_state } = sequences;
  const [slots, heads, keyDim, valueDim] = pool.shape;
  const planes = { ...pool, shape: [slots, heads * keyDim, valueDim], strides: pool.strides.toSpliced(1, 1) };
  const current = plan.scratch('f32', [heads, keyDim, valueDim]);
  const next = plan.scratch('f32', current.shape);
  const seqOf = sequenceOfTokens(plan, sequences, tokens);
  const slotOf = plan.scratch('i32', [tokens]);
  plan.draw(slotOf, slotOfToken, seqOf, state_slots);
  for (let token = 0; token < tokens; token++) {
    plan.draw(current, stateBefore, pool, seqOf, seq_starts, state_slots, has_state, token, heads);
    step(token, current, next);
    plan.copy(planes, reshaped(next, planes.shape.with(0, 1)), sliced(slotOf, token, 1));
  }
}

export const gated_delta_rule = builtin<'gated_delta_rule'>((operands, params, plan) => {
  const { q, k, v, log_decay, beta, state, y } = operands;
  const { tokens, key_heads, value_heads, key_dim, value_dim, head_order, scale } = params;
  const run = head_order === 'grouped' ? value_heads / key_heads : 1;
  const delta = plan.scratch('f32', [value_heads, value_dim]);
  const step: Step = (token, current, next) => {
    const [key, logDecay] = [entry(k, token), entry(log_decay, token)];
    plan.draw(delta, correction, current, key, entry(v, token), logDecay, entry(beta, token), run, key_heads, key_dim);
    plan.draw(next, advance, current, key, delta, logDecay, run, key_heads);
    plan.draw(entry(y, token), readOut, next, entry(q, token), run, key_heads, key_dim, real(scale));
  };
  if (isBatch(operands)) stepThroughBatch(plan, state, operands, tokens, step);
  else stepThroughOne(plan, state, tokens, step);
});

/** A softmax with a running peak. `shift` is where the closing block's half of a row starts: 0 without overlap. */
function pool(
  this: Fragment,
  values: Matrix,
  logits: Matrix,
  ape: Matrix,
  positions: Vector,
  rate: number,
  ring: number,
  shift: number,
): number {
  const end = positions[this.thread.y] + 1;
  if (end <= 0 || this.rem(end, rate) !== 0) return 0;
  const start = end - rate;
  const first = shift > 0 && start > 0 ? start - rate : start;
  let peak = -Infinity;
  let total = 0;
  let sum = 0;
  for (let position = first; position < end; position++) {
    const row = this.rem(position, ring);
    const col = position < start ? this.thread.x : this.thread.x + shift;
    const logit = logits[row][col] + ape[this.rem(position, rate)][col];
    const kept = logit > peak ? this.decay(peak - logit) : 1;
    const weight = logit > peak ? 1 : this.decay(logit - peak);
    peak = Math.max(peak, logit);
    total = total * kept + weight;
    sum = sum * kept + weight * values[row][col];
  }
  return sum / total;
}

export const kv_compress = builtin<'kv_compress'>(
  ({ values, logits, ape, positions, y }, { rate, width, ring, overlap }, plan) => {
    plan.draw(y, pool, values, logits, ape, positions, rate, ring, overlap ? width : 0);
  },
);

/** gain · σ(scale · μ + base) + floor, over the n columns of part 0 (pre) or 1 (post). */
function gate(
  this: Fragment,
  mu: Matrix,
  base: Vector,
  scale: Vector,
  part: number,
  n: number,
  gain: Real,
  floor: Real,
): number {
  const col = part * n + this.thread.x;
  return gain * this.sigmoid(scale[part] * mu[this.thread.y][col] + base[col]) + floor;
}

function rowSoftmax(this: Fragment, mu: Matrix, base: Vector, scale: Vector, n: number, eps: Real): number {
  const first = (2 + this.thread.y) * n;
  let peak = -Infinity;
  for (let j = 0; j < n; j++) {
    this.setCell(0, j, scale[2] * mu[this.thread.z][first + j] + base[first + j]);
    peak = Math.max(peak, this.cell(0, j));
  }
  let total = 0;
  for (let j = 0; j < n; j++) total += this.decay(this.cell(0, j) - peak);
  return this.decay(this.cell(0, this.thread.x) - peak) / total + eps;
}

/** Each fragment balances its token's whole matrix: cheaper than a pass for each step. Even steps take columns. */
function balance(this: Fragment, start: Cube, n: number, steps: number, eps: Real): number {
  for (let i = 0; i < n; i++) {
    for (let j = 0; j < n; j++) this.setCell(i, j, start[this.thread.z][i][j]);
  }
  for (let step = 0; step < steps; step++) {
    const columns = this.rem(step, 2) === 0;
    for (let line = 0; line < n; line++) {
      let total = 0;
      for (let at = 0; at < n; at++) total += this.cell(columns ? at : line, columns ? line : at);
      for (let at = 0; at < n; at++) {
        const i = columns ? at : line;
        const j = columns ? line : at;
        this.setCell(i, j, this.cell(i, j) / (total + eps));
      }
    }
  }
  return this.cell(this.thread.y, this.thread.x);
}

export const hyper_weights = builtin<'hyper_weights'>(
  ({ mu, base, scale, pre, post, mix }, { streams, iterations, eps }, plan) => {
    plan.draw(pre, gate, mu, base, scale, 0, streams, real(1), real(eps));
    if (post === undefined || mix === undefined) return;
    plan.draw(post, gate, mu, base, scale, 1, streams, real(2), real(0));
    const start = plan.scratch('f32', mix.shape);
    plan.draw(start, rowSoftmax, mu, base, scale, streams, real(eps));
    plan.draw(mix, balance, start, streams, 2 * iterations - 1, real(eps));
  },
  ({ streams }) => streams <= CELL_SIDE || `up to ${CELL_SIDE} streams`,
);
