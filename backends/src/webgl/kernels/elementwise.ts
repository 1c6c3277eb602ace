import { builtin } from '../builtin.ts';
import type { Thread } from '../glsl/natives.ts';
import type { Matrix } from '../pass.ts';
import { broadcast } from '../view.ts';

function combine(this: Thread, a: Matrix, b: Matrix, adds: boolean, gates: boolean): number {
  const left = a[this.thread.y][this.thread.x];
  const right = b[this.thread.y][this.thread.x];
  if (adds) return left + right;
  return left * (gates ? this.sigmoid(right) : right);
}

export const elementwise = builtin<'elementwise'>(({ a, b, y }, { operation }, plan) => {
  plan.draw(y, combine, a, broadcast(b, a.shape), operation === 'add', operation === 'gate');
});
