import { builtin } from '../builtin.ts';
import type { Thread } from '../glsl/natives.ts';
import type { Cube, Matrix } from '../pass.ts';

function sumTerms(this: Thread, x: Cube, weights: Matrix, terms: number): number {
  const token = this.thread.y;
  let sum = 0;
  for (let term = 0; term < terms; term++) {
    sum += weights[token][term] * x[token][term][this.thread.x];
  }
  return sum;
}

export const weighted_sum = builtin<'weighted_sum'>(({ x, weights, y }, { terms }, plan) => {
  plan.draw(y, sumTerms, x, weights, terms);
});
