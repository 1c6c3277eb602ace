// The shortest kernels. Each export is the kernel of the op of that name.
import { builtin } from '../builtin.ts';
import type { Thread } from '../glsl/natives.ts';
import { type Real, real, type Vector } from '../pass.ts';

function gated(this: Thread, gate: Vector, up: Vector): number {
  return this.silu(gate[this.thread.x]) * up[this.thread.x];
}

export const silu_mul = builtin<'silu_mul'>(({ gate, up, y }, _params, plan) => plan.draw(y, gated, gate, up));

function gatedWithin(this: Thread, gate: Vector, up: Vector, limit: Real): number {
  const clamped = Math.max(-limit, Math.min(up[this.thread.x], limit));
  return this.silu(Math.min(gate[this.thread.x], limit)) * clamped;
}

export const clamped_swiglu = builtin<'clamped_swiglu'>(({ gate, up, y }, { limit }, plan) => {
  plan.draw(y, gatedWithin, gate, up, real(limit));
});
