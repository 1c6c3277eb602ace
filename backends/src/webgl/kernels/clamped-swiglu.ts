import { builtin } from '../builtin.ts';
import type { Thread } from '../glsl/natives.ts';
import { type Real, real, type Vector } from '../pass.ts';

function gatedWithin(this: Thread, gate: Vector, up: Vector, limit: Real): number {
  const clamped = Math.max(-limit, Math.min(up[this.thread.x], limit));
  return this.silu(Math.min(gate[this.thread.x], limit)) * clamped;
}

export const clampedSwiglu = builtin<'clamped_swiglu'>(({ gate, up, y }, { limit }, plan) => {
  plan.draw(y, gatedWithin, gate, up, real(limit));
});
