import type { Thread } from '../glsl/natives.ts';
import type { Cube, Matrix } from '../pass.ts';
import type { Plan } from '../plan.ts';
import { broadcast, type TextureView, threeAxes } from '../view.ts';

function dot(this: Thread, w: Cube, x: Cube, ids: Matrix, routed: boolean, cols: number): number {
  const token = this.thread.z;
  const group = this.thread.y;
  const matrix = routed ? ids[token][group] : group;
  if (matrix < 0) return 0;
  let sum = 0;
  for (let col = 0; col < cols; col++) {
    sum += w[matrix][this.thread.x][col] * x[token][group][col];
  }
  return sum;
}

/**
 * y[t, g] = w[ids ? ids[t, g] : g] · x[t, g]. Every matrix product is this one kernel, since each weight type costs
 * a compile.
 */
export function project(plan: Plan, y: TextureView, w: TextureView, x: TextureView, ids?: TextureView): void {
  const cols = x.shape[x.shape.length - 1];
  const [tokens, groups] = threeAxes(y).shape;
  const input = broadcast(threeAxes(x), [tokens, groups, cols]);
  plan.draw(y, dot, w, input, ids ?? { ...x, dtype: 'i32' }, ids !== undefined, cols);
}
