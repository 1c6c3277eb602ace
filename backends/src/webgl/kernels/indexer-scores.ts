import { builtin } from '../builtin.ts';
import type { Thread } from '../glsl/natives.ts';
import { type Cube, type Matrix, type Real, real, type Vector } from '../pass.ts';

function scoreEntry(
  this: Thread,
  q: Cube,
  keys: Matrix,
  weights: Matrix,
  lengths: Vector,
  heads: number,
  headDim: number,
  scale: Real,
): number {
  const token = this.thread.y;
  const entry = this.thread.x;
  if (entry >= lengths[token]) return 0;
  let total = 0;
  for (let head = 0; head < heads; head++) {
    let sum = 0;
    for (let i = 0; i < headDim; i++) {
      sum += q[token][head][i] * keys[entry][i];
    }
    total += weights[token][head] * Math.max(sum, 0);
  }
  return scale * total;
}

export const indexer_scores = builtin<'indexer_scores'>(
  ({ q, keys, weights, lengths, scores }, { heads, head_dim, scale }, plan) => {
    plan.draw(scores, scoreEntry, q, keys, weights, lengths, heads, head_dim, real(scale));
  },
);
