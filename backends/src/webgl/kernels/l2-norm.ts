import { builtin } from '../builtin.ts';
import type { Thread } from '../glsl/natives.ts';
import { type Matrix, type Real, real, type Vector } from '../pass.ts';
import { rowNorms } from '../shared/row-norms.ts';

function toUnitLength(this: Thread, x: Matrix, norms: Vector, floor: Real): number {
  return x[this.thread.y][this.thread.x] / Math.max(norms[this.thread.y], floor);
}

export const l2_norm = builtin<'l2_norm'>(({ x, y }, { eps, eps_mode }, plan) => {
  const [inside, floor] = eps_mode === 'inside' ? [eps, 0] : [0, eps];
  plan.draw(y, toUnitLength, x, rowNorms(plan, x, 1, inside), real(floor));
});
