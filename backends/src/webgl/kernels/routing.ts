import type { OpParams } from '../../op-types.ts';
import { builtin } from '../builtin.ts';
import type { Fragment } from '../glsl/natives.ts';
import { selectLargest } from '../largest.ts';
import { type Matrix, type Real, real, type Vector } from '../pass.ts';
import type { Plan } from '../plan.ts';
import type { TextureView } from '../view.ts';

type RouteParams = OpParams<'expert_route'>;

function ownScore(this: Fragment, logits: Matrix, bySigmoid: boolean): number {
  const logit = logits[this.thread.y][this.thread.x];
  return bySigmoid ? this.sigmoid(logit) : Math.sqrt(this.softplus(logit));
}

/** A token's largest logit, and beside it the total of the exponentials. */
function topAndTotal(this: Fragment, logits: Matrix, experts: number): number {
  const token = this.thread.y;
  let top = logits[token][0];
  for (let expert = 1; expert < experts; expert++) top = Math.max(top, logits[token][expert]);
  if (this.thread.x === 0) return top;
  let total = 0;
  for (let expert = 0; expert < experts; expert++) total += this.decay(logits[token][expert] - top);
  return total;
}

function probability(this: Fragment, logits: Matrix, statistics: Matrix): number {
  const token = this.thread.y;
  return this.decay(logits[token][this.thread.x] - statistics[token][0]) / statistics[token][1];
}

function scoresOf(plan: Plan, logits: TextureView, { tokens, experts, scoring }: RouteParams): TextureView {
  const scores = plan.scratch('f32', logits.shape);
  if (scoring === 'softmax') {
    const statistics = plan.scratch('f32', [tokens, 2]);
    plan.draw(statistics, topAndTotal, logits, experts);
    plan.draw(scores, probability, logits, statistics);
  } else {
    plan.draw(scores, ownScore, logits, scoring === 'sigmoid');
  }
  return scores;
}

function biasedScore(this: Fragment, scores: Matrix, bias: Vector): number {
  return scores[this.thread.y][this.thread.x] + bias[this.thread.x];
}

function biased(plan: Plan, scores: TextureView, bias: TextureView | undefined): TextureView {
  if (bias === undefined) return scores;
  const sums = plan.scratch('f32', scores.shape);
  plan.draw(sums, biasedScore, scores, bias);
  return sums;
}

function groupScore(this: Fragment, scores: Matrix, size: number, bestTwo: boolean, lowest: Real): number {
  let best = lowest + 0;
  let second = lowest + 0;
  for (let member = 0; member < size; member++) {
    const score = scores[this.thread.y][this.thread.x * size + member];
    second = Math.max(second, Math.min(best, score));
    best = Math.max(best, score);
  }
  return bestTwo ? best + second : best;
}

function ifGroupKept(this: Fragment, scores: Matrix, kept: Matrix, count: number, size: number, lowest: Real): number {
  const group = this.div(this.thread.x, size);
  for (let slot = 0; slot < count; slot++) {
    if (kept[this.thread.y][slot] === group) return scores[this.thread.y][this.thread.x];
  }
  return lowest;
}

function withinBestGroups(plan: Plan, scores: TextureView, params: RouteParams): TextureView {
  const { tokens, experts, grouping, groups, groups_kept } = params;
  if (grouping === 'none') return scores;
  const groupScores = plan.scratch('f32', [tokens, groups]);
  const kept = plan.scratch('i32', [tokens, groups_kept]);
  const masked = plan.scratch('f32', scores.shape);
  plan.draw(groupScores, groupScore, scores, experts / groups, grouping === 'best_two', real(-Infinity));
  selectLargest(plan, kept, groupScores);
  plan.draw(masked, ifGroupKept, scores, kept, groups_kept, experts / groups, real(-Infinity));
  return masked;
}

function hashedId(this: Fragment, table: Matrix, tokenIds: Vector): number {
  return table[tokenIds[this.thread.y]][this.thread.x];
}

function divisorOf(
  this: Fragment,
  scores: Matrix,
  ids: Matrix,
  picks: number,
  renormalize: boolean,
  eps: Real,
): number {
  if (!renormalize) return 1;
  const token = this.thread.x;
  let total = 0;
  for (let pick = 0; pick < picks; pick++) total += scores[token][ids[token][pick]];
  return total + eps;
}

function weightOf(this: Fragment, scores: Matrix, ids: Matrix, divisors: Vector, routeScale: Real): number {
  const token = this.thread.y;
  return (routeScale * scores[token][ids[token][this.thread.x]]) / divisors[token];
}

export const expert_route = builtin<'expert_route'>(
  ({ logits, bias, table, token_ids, ids, weights }, params, plan) => {
    const scores = scoresOf(plan, logits, params);
    if (table !== undefined && token_ids !== undefined) plan.draw(ids, hashedId, table, token_ids);
    else selectLargest(plan, ids, withinBestGroups(plan, biased(plan, scores, bias), params));
    const divisors = plan.scratch('f32', [params.tokens]);
    plan.draw(divisors, divisorOf, scores, ids, params.picks, params.renormalize, real(params.eps));
    plan.draw(weights, weightOf, scores, ids, divisors, real(params.route_scale));
  },
);
