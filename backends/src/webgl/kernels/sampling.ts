import { builtin } from '../builtin.ts';
import type { Fragment } from '../glsl/natives.ts';
import { type Cube, type Matrix, type Real, real, type Vector } from '../pass.ts';
import type { TextureView } from '../view.ts';

/** The columns that one fragment adds up, so that a long row keeps the device busy and no fragment runs for long. */
const SPAN = 1024;
/** Each round of a search settles two bits of the cut's order. */
const STEPS = Array.from({ length: 16 }, (_, round) => 4 ** (15 - round));

function largestIn(this: Fragment, x: Matrix, cols: number, span: number): number {
  const first = this.thread.x * span;
  let top = x[this.thread.y][first];
  for (let col = first + 1; col < first + span && col < cols; col++) top = Math.max(top, x[this.thread.y][col]);
  return top;
}

function lowestOrder(this: Fragment): number {
  return -this.integer(0x7fffffff) - 1;
}

/**
 * The count or the weight of a span's logits that reach an order: for x = 0 the floor, which gives the total, and else
 * that many steps above the cut so far.
 */
function reaching(
  this: Fragment,
  x: Matrix,
  tops: Matrix,
  floors: Vector,
  cuts: Vector,
  cols: number,
  span: number,
  step: number,
  byWeight: boolean,
  temperature: Real,
  leastWeight: Real,
): number {
  const row = this.thread.z;
  const first = this.thread.y * span;
  const top = tops[row][0];
  let least = cuts[row];
  for (let taken = 0; taken < this.thread.x; taken++) least += step;
  if (this.thread.x === 0 || least < floors[row]) least = floors[row];
  let sum = 0;
  for (let col = first; col < first + span && col < cols; col++) {
    const logit = x[row][col];
    if (this.orderOf(logit) < least) continue;
    const weight = byWeight && logit < top ? this.decay((logit - top) / temperature) : 1;
    if (weight >= leastWeight) sum += weight;
  }
  return sum;
}

/** Takes as many steps as still reach the goal, which is a count or a share of the total. */
function raisedCut(
  this: Fragment,
  sums: Cube,
  cuts: Vector,
  spans: number,
  step: number,
  byWeight: boolean,
  goal: Real,
): number {
  const row = this.thread.x;
  let cut = cuts[row];
  let wanted = goal + 0;
  for (let steps = 0; steps < 4; steps++) {
    let sum = 0;
    for (let span = 0; span < spans; span++) sum += sums[row][span][steps];
    if (steps === 0 && byWeight) wanted *= sum;
    if (steps > 0 && sum >= wanted) cut += step;
  }
  return cut;
}

function keptOrMasked(
  this: Fragment,
  x: Matrix,
  tops: Matrix,
  cuts: Vector,
  temperature: Real,
  minP: Real,
  mask: Real,
): number {
  const logit = x[this.thread.y][this.thread.x];
  const top = tops[this.thread.y][0];
  const passes = this.orderOf(logit) >= cuts[this.thread.y] && this.decay((logit - top) / temperature) >= minP;
  if (logit < top && !passes) return mask;
  return temperature === 1 ? logit : logit / temperature;
}

/** Searches for the least logit that stays, by counts and then by weights. All that equal it stay too. */
export const filter_logits = builtin<'filter_logits'>(({ x, y }, params, plan) => {
  const { rows, cols, top_k, top_p, min_p } = params;
  const temperature = real(params.temperature);
  const leastWeight = real(params.min_p_first ? min_p : 0);
  const spans = Math.ceil(cols / SPAN);
  const spanTops = plan.scratch('f32', [rows, spans]);
  const tops = plan.scratch('f32', [rows, 1]);
  const sums = plan.scratch('f32', [rows, spans, 4]);
  const lowest = plan.scratch('i32', [rows]);
  plan.draw(spanTops, largestIn, x, cols, SPAN);
  plan.draw(tops, largestIn, spanTops, spans, spans);
  plan.draw(lowest, lowestOrder);

  const search = (floors: TextureView, byWeight: boolean, goal: number): TextureView => {
    const turns = [plan.scratch('i32', [rows]), plan.scratch('i32', [rows])];
    return STEPS.reduce((cuts, step, round) => {
      plan.draw(sums, reaching, x, tops, floors, cuts, cols, SPAN, step, byWeight, temperature, leastWeight);
      plan.draw(turns[round % 2], raisedCut, sums, cuts, spans, step, byWeight, real(goal));
      return turns[round % 2];
    }, lowest);
  };
  const byCount = top_k > 0 && top_k < cols ? search(lowest, false, top_k) : lowest;
  const cuts = top_p < 1 ? search(byCount, true, top_p) : byCount;
  plan.draw(y, keptOrMasked, x, tops, cuts, temperature, real(min_p), real(-Infinity));
});
