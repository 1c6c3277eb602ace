import { builtin } from '../builtin.ts';
import type { Fragment } from '../glsl/natives.ts';
import { selectLargest } from '../largest.ts';
import { type Cube, type Matrix, type Real, real, type Vector } from '../pass.ts';

function largestAt(this: Fragment, x: Matrix, cols: number, lastWins: boolean): number {
  let index = this.integer(0);
  let best = this.orderOf(x[this.thread.x][0]);
  for (let col = 1; col < cols; col++) {
    const order = this.orderOf(x[this.thread.x][col]);
    if (order > best || (lastWins && order === best)) {
      best = order;
      index = col;
    }
  }
  return index;
}

export const argmax = builtin<'argmax'>(({ x, index }, { cols, ties }, plan) => {
  plan.draw(index, largestAt, x, cols, ties === 'highest');
});

export const top_k = builtin<'top_k'>(({ x, lengths, indices }, { ties }, plan) => {
  selectLargest(plan, indices, x, { lengths, lastWins: ties === 'highest' });
});

function scoreEntry(
  this: Fragment,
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
