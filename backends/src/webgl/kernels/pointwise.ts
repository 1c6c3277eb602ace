import { builtin } from '../builtin.ts';
import { CURVES } from '../curves.ts';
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

export const activation = builtin<'activation'>(({ x, y }, { curve, slope }, plan) => CURVES[curve](plan, y, x, slope));

function clampedGlu(this: Fragment, gate: Matrix, up: Matrix, alpha: Real, limit: Real): number {
  const capped = Math.min(gate[this.thread.y][this.thread.x], limit);
  const clamped = Math.max(-limit, Math.min(up[this.thread.y][this.thread.x], limit));
  return capped * this.sigmoid(alpha * capped) * (clamped + 1);
}

export const glu = builtin<'glu'>(({ x, y }, { cols, curve, halves, gate_half, alpha, limit }, plan) => {
  const [across, second] = halves === 'split' ? [1, cols] : [2, 1];
  const [gate, up] = (gate_half === 'first' ? [0, second] : [second, 0]).map((start) => ({
    ...x,
    shape: y.shape,
    strides: [x.strides[0], across],
    offset: x.offset + start,
  }));
  if (curve === 'gpt_oss') {
    plan.draw(y, clampedGlu, gate, up, real(alpha), real(limit));
    return;
  }
  const opened = plan.scratch('f32', y.shape);
  CURVES[curve](plan, opened, gate);
  plan.draw(y, combine, opened, up, false, false);
});

function combine(this: Fragment, a: Matrix, b: Matrix, adds: boolean, gates: boolean): number {
  const left = a[this.thread.y][this.thread.x];
  const right = b[this.thread.y][this.thread.x];
  if (adds) return left + right;
  return left * (gates ? this.sigmoid(right) : right);
}

export const elementwise = builtin<'elementwise'>(({ a, b, y }, { operation }, plan) => {
  plan.draw(y, combine, a, broadcast(b, a.shape), operation === 'add', operation === 'gate');
});
