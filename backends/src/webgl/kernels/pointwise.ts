import { builtin } from '../builtin.ts';
import type { Fragment } from '../glsl/natives.ts';
import { type Matrix, type Real, real, type Vector } from '../pass.ts';
import { broadcast } from '../view.ts';

function gated(this: Fragment, gate: Vector, up: Vector): number {
  return this.silu(gate[this.thread.x]) * up[this.thread.x];
}

export const silu_mul = builtin<'silu_mul'>(({ gate, up, y }, _params, plan) => plan.draw(y, gated, gate, up));

function gatedWithin(this: Fragment, gate: Vector, up: Vector, limit: Real): number {
  const clamped = Math.max(-limit, Math.min(up[this.thread.x], limit));
  return this.silu(Math.min(gate[this.thread.x], limit)) * clamped;
}

export const clamped_swiglu = builtin<'clamped_swiglu'>(({ gate, up, y }, { limit }, plan) => {
  plan.draw(y, gatedWithin, gate, up, real(limit));
});

/** (1 + tanh z) / 2 is σ(2z), which cannot overflow. The first constant is 2·√(2/π). */
function geluTanh(this: Fragment, x: Vector): number {
  const value = x[this.thread.x];
  return value * this.sigmoid(1.5957691216 * value * (1 + 0.044715 * value * value));
}

function geluErf(this: Fragment, x: Vector): number {
  const value = x[this.thread.x];
  return value * this.normalCdf(value);
}

function silu(this: Fragment, x: Vector): number {
  return this.silu(x[this.thread.x]);
}

const CURVES = { gelu_tanh: geluTanh, gelu_erf: geluErf, silu };

export const activation = builtin<'activation'>(({ x, y }, { curve }, plan) => plan.draw(y, CURVES[curve], x));

function combine(this: Fragment, a: Matrix, b: Matrix, adds: boolean, gates: boolean): number {
  const left = a[this.thread.y][this.thread.x];
  const right = b[this.thread.y][this.thread.x];
  if (adds) return left + right;
  return left * (gates ? this.sigmoid(right) : right);
}

export const elementwise = builtin<'elementwise'>(({ a, b, y }, { operation }, plan) => {
  plan.draw(y, combine, a, broadcast(b, a.shape), operation === 'add', operation === 'gate');
});
