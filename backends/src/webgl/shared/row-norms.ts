import type { Thread } from '../glsl/natives.ts';
import { type Matrix, type Real, real } from '../pass.ts';
import type { Plan } from '../plan.ts';
import type { TextureView } from '../view.ts';

function rowNorm(this: Thread, x: Matrix, cols: number, divisor: Real, eps: Real): number {
  let squares = 0;
  for (let col = 0; col < cols; col++) {
    const value = x[this.thread.x][col];
    squares += value * value;
  }
  return Math.sqrt(squares / divisor + eps);
}

/** √(Σx² / divisor + eps), for each row. */
export function rowNorms(plan: Plan, x: TextureView, divisor: number, eps: number): TextureView {
  const [rows, cols] = x.shape;
  const norms = plan.scratch('f32', [rows]);
  plan.draw(norms, rowNorm, x, cols, real(divisor), real(eps));
  return norms;
}
