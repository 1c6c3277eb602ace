import { builtin } from '../builtin.ts';
import type { Fragment } from '../glsl/natives.ts';
import type { Cube, Matrix, Vector } from '../pass.ts';
import type { Plan } from '../plan.ts';
import { broadcast, type TextureView, threeAxes, withAxis } from '../view.ts';

function dot(this: Fragment, w: Cube, x: Cube, ids: Matrix, routed: boolean, cols: number): number {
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
function project(plan: Plan, y: TextureView, w: TextureView, x: TextureView, ids?: TextureView): void {
  const cols = x.shape[x.shape.length - 1];
  const [tokens, groups] = threeAxes(y).shape;
  const input = broadcast(threeAxes(x), [tokens, groups, cols]);
  plan.draw(y, dot, w, input, ids ?? { ...x, dtype: 'i32' }, ids !== undefined, cols);
}

export const matvec = builtin<'matvec'>(({ w, x, y }, _params, plan) => project(plan, y, w, x));

export const matmul = builtin<'matmul'>(({ w, x, y }, _params, plan) =>
  project(plan, withAxis(y, 1), w, withAxis(x, 1)),
);

export const grouped_matmul = builtin<'grouped_matmul'>(({ w, x, y }, _params, plan) => project(plan, y, w, x));

export const expert_matmul = builtin<'expert_matmul'>(({ w, x, ids, y }, _params, plan) => project(plan, y, w, x, ids));

function lookUp(this: Fragment, w: Matrix, ids: Vector): number {
  const row = ids[this.thread.y];
  return row < 0 ? 0 : w[row][this.thread.x];
}

export const embedding = builtin<'embedding'>(({ w, ids, y }, _params, plan) => plan.draw(y, lookUp, w, ids));

function sumTerms(this: Fragment, x: Cube, weights: Matrix, terms: number): number {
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

function mixStreams(this: Fragment, x: Cube, branch: Matrix, post: Matrix, mix: Cube, streams: number): number {
  const token = this.thread.z;
  const to = this.thread.y;
  const col = this.thread.x;
  let sum = post[token][to] * branch[token][col];
  for (let from = 0; from < streams; from++) {
    sum += mix[token][from][to] * x[token][from][col];
  }
  return sum;
}

export const hyper_mix = builtin<'hyper_mix'>(({ x, branch, post, mix, y }, { streams }, plan) => {
  plan.draw(y, mixStreams, x, branch, post, mix, streams);
});
