import { builtin } from '../builtin.ts';
import type { Thread } from '../glsl/natives.ts';
import type { Vector } from '../pass.ts';

function gated(this: Thread, gate: Vector, up: Vector): number {
  return this.silu(gate[this.thread.x]) * up[this.thread.x];
}

export const siluMul = builtin<'silu_mul'>(({ gate, up, y }, _params, plan) => plan.draw(y, gated, gate, up));
