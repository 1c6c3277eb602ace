/** The functions of `activation` and `glu`, each as a pass. */
import type { OpParams } from '../op-types.ts';
import type { Fragment } from './glsl/natives.ts';
import { type Matrix, type Real, real } from './pass.ts';
import type { Plan } from './plan.ts';
import type { TextureView } from './view.ts';

/** (1 + tanh z) / 2 is σ(2z), which cannot overflow. The first constant is 2·√(2/π). */
function geluTanh(this: Fragment, x: Matrix): number {
  const value = x[this.thread.y][this.thread.x];
  return value * this.sigmoid(1.5957691216 * value * (1 + 0.044715 * value * value));
}

function geluErf(this: Fragment, x: Matrix): number {
  const value = x[this.thread.y][this.thread.x];
  return value * this.normalCdf(value);
}

function swish(this: Fragment, x: Matrix, alpha: Real): number {
  const value = x[this.thread.y][this.thread.x];
  return value * this.sigmoid(alpha * value);
}

/** Two straight lines that meet at zero, by their slopes. */
function lines(this: Fragment, x: Matrix, below: Real, above: Real): number {
  const value = x[this.thread.y][this.thread.x];
  return value * (value > 0 ? above : below);
}

function reluSquared(this: Fragment, x: Matrix): number {
  const value = Math.max(x[this.thread.y][this.thread.x], 0);
  return value * value;
}

function elu(this: Fragment, x: Matrix): number {
  const value = x[this.thread.y][this.thread.x];
  return value > 0 ? value : this.decay(value) - 1;
}

function sigmoid(this: Fragment, x: Matrix): number {
  return this.sigmoid(x[this.thread.y][this.thread.x]);
}

/** Some drivers' own tanh gives NaN for a large x. */
function tanhBySigmoid(this: Fragment, x: Matrix): number {
  return 2 * this.sigmoid(2 * x[this.thread.y][this.thread.x]) - 1;
}

function softplus(this: Fragment, x: Matrix): number {
  return this.softplus(x[this.thread.y][this.thread.x]);
}

function exponential(this: Fragment, x: Matrix): number {
  const value = x[this.thread.y][this.thread.x];
  return value > 0 ? Math.exp(value) : this.decay(value);
}

function hardGate(this: Fragment, x: Matrix, timesX: boolean): number {
  const value = x[this.thread.y][this.thread.x];
  const gate = Math.max(0, Math.min((value + 3) / 6, 1));
  return timesX ? value * gate : gate;
}

function signOf(this: Fragment, x: Matrix, least: Real): number {
  return Math.max(Math.sign(x[this.thread.y][this.thread.x]), least);
}

type Curve = (plan: Plan, y: TextureView, x: TextureView, slope: number) => void;

export const CURVES = {
  gelu_tanh: (plan, y, x) => plan.draw(y, geluTanh, x),
  gelu_erf: (plan, y, x) => plan.draw(y, geluErf, x),
  silu: (plan, y, x) => plan.draw(y, swish, x, real(1)),
  gelu_quick: (plan, y, x) => plan.draw(y, swish, x, real(1.702)),
  relu: (plan, y, x) => plan.draw(y, lines, x, real(0), real(1)),
  relu_squared: (plan, y, x) => plan.draw(y, reluSquared, x),
  leaky_relu: (plan, y, x, slope) => plan.draw(y, lines, x, real(slope), real(1)),
  elu: (plan, y, x) => plan.draw(y, elu, x),
  sigmoid: (plan, y, x) => plan.draw(y, sigmoid, x),
  tanh: (plan, y, x) => plan.draw(y, tanhBySigmoid, x),
  softplus: (plan, y, x) => plan.draw(y, softplus, x),
  exp: (plan, y, x) => plan.draw(y, exponential, x),
  hardsigmoid: (plan, y, x) => plan.draw(y, hardGate, x, false),
  hardswish: (plan, y, x) => plan.draw(y, hardGate, x, true),
  neg: (plan, y, x) => plan.draw(y, lines, x, real(-1), real(-1)),
  abs: (plan, y, x) => plan.draw(y, lines, x, real(-1), real(1)),
  sign: (plan, y, x) => plan.draw(y, signOf, x, real(-1)),
  step: (plan, y, x) => plan.draw(y, signOf, x, real(0)),
} satisfies Record<OpParams<'activation'>['curve'], Curve>;
