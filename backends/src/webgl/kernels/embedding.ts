import { builtin } from '../builtin.ts';
import type { Thread } from '../glsl/natives.ts';
import type { Matrix, Vector } from '../pass.ts';

function lookUp(this: Thread, w: Matrix, ids: Vector): number {
  const row = ids[this.thread.y];
  return row < 0 ? 0 : w[row][this.thread.x];
}

export const embedding = builtin<'embedding'>(({ w, ids, y }, _params, plan) => plan.draw(y, lookUp, w, ids));
