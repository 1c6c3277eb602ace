import { builtin } from '../builtin.ts';
import type { Thread } from '../glsl/natives.ts';
import type { Matrix, Vector } from '../pass.ts';

function logDecayOf(this: Thread, a: Matrix, rate: Vector, dtBias: Vector, isLog: boolean): number {
  const head = this.thread.x;
  const slope = isLog ? -Math.exp(rate[head]) : rate[head];
  return slope * this.softplus(a[this.thread.y][head] + dtBias[head]);
}

function betaOf(this: Thread, b: Matrix): number {
  return this.sigmoid(b[this.thread.y][this.thread.x]);
}

export const delta_gates = builtin<'delta_gates'>(({ a, b, rate, dt_bias, log_decay, beta }, { rate_form }, plan) => {
  plan.draw(log_decay, logDecayOf, a, rate, dt_bias, rate_form === 'log');
  plan.draw(beta, betaOf, b);
});
