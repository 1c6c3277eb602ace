import { builtin } from '../builtin.ts';
import type { Fragment } from '../glsl/natives.ts';
import { type Cube, type Matrix, type Real, real, type Vector } from '../pass.ts';
import type { Plan } from '../plan.ts';
import type { TextureView } from '../view.ts';

/** The order of a row's k-th largest value, by bisection: 32 reads of the row, whatever k is. */
function cutOf(this: Fragment, x: Matrix, lengths: Vector, hasLengths: boolean, cols: number, k: number): number {
  const row = this.thread.x;
  const length = hasLengths ? lengths[row] : cols;
  let high = this.integer(0x7fffffff);
  let low = -high;
  while (low < high) {
    const middle = this.midpoint(low, high);
    let reaching = this.integer(0);
    for (let col = 0; col < length; col++) {
      if (this.orderOf(x[row][col]) >= middle) reaching++;
    }
    if (reaching >= k) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** The first slots take the values above the cut, and the rest take those at it. */
function pick(
  this: Fragment,
  x: Matrix,
  cuts: Vector,
  lengths: Vector,
  hasLengths: boolean,
  cols: number,
  backwards: boolean,
): number {
  const row = this.thread.y;
  const length = hasLengths ? lengths[row] : cols;
  const cut = cuts[row];
  let before = this.thread.x;
  for (let col = 0; col < length; col++) {
    if (this.orderOf(x[row][col]) <= cut) continue;
    if (before === 0) return col;
    before--;
  }
  for (let step = 0; step < length; step++) {
    const col = backwards ? length - 1 - step : step;
    if (this.orderOf(x[row][col]) !== cut) continue;
    if (before === 0) return col;
    before--;
  }
  return -1;
}

interface Choice {
  /** How many leading columns of each row count. Default: all. */
  readonly lengths?: TextureView;
  /** Whether the last of equal values wins at the cut. */
  readonly lastWins?: boolean;
}

/** Fills each row of `indices` with the columns of that row's largest values, and then with −1. */
function selectLargest(
  plan: Plan,
  indices: TextureView,
  x: TextureView,
  { lengths, lastWins = false }: Choice = {},
): void {
  const [rows, cols] = x.shape;
  const cuts = plan.scratch('i32', [rows]);
  const limits = lengths ?? { ...x, dtype: 'i32' };
  plan.draw(cuts, cutOf, x, limits, lengths !== undefined, cols, indices.shape[1]);
  plan.draw(indices, pick, x, cuts, limits, lengths !== undefined, cols, lastWins);
}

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

function biasedScore(this: Fragment, logits: Matrix, bias: Vector): number {
  return Math.sqrt(this.softplus(logits[this.thread.y][this.thread.x])) + bias[this.thread.x];
}

function hashedId(this: Fragment, table: Matrix, tokenIds: Vector): number {
  return table[tokenIds[this.thread.y]][this.thread.x];
}

function totalOf(this: Fragment, logits: Matrix, ids: Matrix, picks: number): number {
  const token = this.thread.x;
  let total = 0;
  for (let pick = 0; pick < picks; pick++) {
    total += Math.sqrt(this.softplus(logits[token][ids[token][pick]]));
  }
  return total + 1e-20;
}

function weightOf(this: Fragment, logits: Matrix, ids: Matrix, totals: Vector, routeScale: Real): number {
  const token = this.thread.y;
  return (routeScale * Math.sqrt(this.softplus(logits[token][ids[token][this.thread.x]]))) / totals[token];
}

export const expert_route = builtin<'expert_route'>(
  ({ logits, bias, table, token_ids, ids, weights }, { tokens, picks, route_scale }, plan) => {
    if (table !== undefined && token_ids !== undefined) plan.draw(ids, hashedId, table, token_ids);
    if (bias !== undefined) {
      const scores = plan.scratch('f32', logits.shape);
      plan.draw(scores, biasedScore, logits, bias);
      selectLargest(plan, ids, scores);
    }
    const totals = plan.scratch('f32', [tokens]);
    plan.draw(totals, totalOf, logits, ids, picks);
    plan.draw(weights, weightOf, logits, ids, totals, real(route_scale));
  },
);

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
