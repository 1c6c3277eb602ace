import { builtin } from '../builtin.ts';
import type { Thread } from '../glsl/natives.ts';
import { type Cube, type Matrix, type Real, real, type Vector } from '../pass.ts';
import { entry } from '../view.ts';

// Value head h reads key head ⌊h / run⌋ % keyHeads, which covers both head orders.

function correction(
  this: Thread,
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
  this: Thread,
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
  this: Thread,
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

export const gated_delta_rule = builtin<'gated_delta_rule'>(({ q, k, v, log_decay, beta, state, y }, params, plan) => {
  const { tokens, key_heads, value_heads, key_dim, value_dim, head_order, scale } = params;
  const run = head_order === 'grouped' ? value_heads / key_heads : 1;
  const delta = plan.scratch('f32', [value_heads, value_dim]);
  let [current, next] = [state, plan.scratch('f32', state.shape)];
  for (let token = 0; token < tokens; token++) {
    const [key, logDecay] = [entry(k, token), entry(log_decay, token)];
    plan.draw(delta, correction, current, key, entry(v, token), logDecay, entry(beta, token), run, key_heads, key_dim);
    plan.draw(next, advance, current, key, delta, logDecay, run, key_heads);
    plan.draw(entry(y, token), readOut, next, entry(q, token), run, key_heads, key_dim, real(scale));
    [current, next] = [next, current];
  }
  if (current !== state) plan.copy(state, current);
});
