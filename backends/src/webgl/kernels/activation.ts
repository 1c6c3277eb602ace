import { builtin } from '../builtin.ts';
import type { Thread } from '../glsl/natives.ts';
import type { Vector } from '../pass.ts';

/** (1 + tanh z) / 2 is σ(2z), which cannot overflow. The first constant is 2·√(2/π). */
function geluTanh(this: Thread, x: Vector): number {
  const value = x[this.thread.x];
  return value * this.sigmoid(1.5957691216 * value * (1 + 0.044715 * value * value));
}

function geluErf(this: Thread, x: Vector): number {
  const value = x[this.thread.x];
  return value * this.normalCdf(value);
}

function silu(this: Thread, x: Vector): number {
  return this.silu(x[this.thread.x]);
}

const CURVES = { gelu_tanh: geluTanh, gelu_erf: geluErf, silu };

export const activation = builtin<'activation'>(({ x, y }, { curve }, plan) => plan.draw(y, CURVES[curve], x));
