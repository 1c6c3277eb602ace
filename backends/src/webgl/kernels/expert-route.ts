import { builtin } from '../builtin.ts';
import type { Thread } from '../glsl/natives.ts';
import { type Matrix, type Real, real, type Vector } from '../pass.ts';
import { selectLargest } from '../shared/select.ts';

function biasedScore(this: Thread, logits: Matrix, bias: Vector): number {
  return Math.sqrt(this.softplus(logits[this.thread.y][this.thread.x])) + bias[this.thread.x];
}

function hashedId(this: Thread, table: Matrix, tokenIds: Vector): number {
  return table[tokenIds[this.thread.y]][this.thread.x];
}

function weightOf(this: Thread, logits: Matrix, ids: Matrix, picks: number, routeScale: Real): number {
  const token = this.thread.y;
  let own = 0;
  let total = 0;
  for (let pick = 0; pick < picks; pick++) {
    const score = Math.sqrt(this.softplus(logits[token][ids[token][pick]]));
    if (pick === this.thread.x) own = score;
    total += score;
  }
  return (routeScale * own) / (total + 1e-20);
}

export const expert_route = builtin<'expert_route'>(
  ({ logits, bias, table, token_ids, ids, weights }, { picks, route_scale }, plan) => {
    if (table !== undefined && token_ids !== undefined) plan.draw(ids, hashedId, table, token_ids);
    if (bias !== undefined) {
      const scores = plan.scratch('f32', logits.shape);
      plan.draw(scores, biasedScore, logits, bias);
      selectLargest(plan, ids, scores);
    }
    plan.draw(weights, weightOf, logits, ids, picks, real(route_scale));
  },
);
