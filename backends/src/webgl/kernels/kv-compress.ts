import { builtin } from '../builtin.ts';
import type { Thread } from '../glsl/natives.ts';
import type { Matrix, Vector } from '../pass.ts';

/** A softmax with a running peak. `shift` is where the closing block's half of a row starts: 0 without overlap. */
function pool(
  this: Thread,
  values: Matrix,
  logits: Matrix,
  ape: Matrix,
  positions: Vector,
  rate: number,
  ring: number,
  shift: number,
): number {
  const end = positions[this.thread.y] + 1;
  if (end <= 0 || this.rem(end, rate) !== 0) return 0;
  const start = end - rate;
  const first = shift > 0 && start > 0 ? start - rate : start;
  let peak = -Infinity;
  let total = 0;
  let sum = 0;
  for (let position = first; position < end; position++) {
    const row = this.rem(position, ring);
    const col = position < start ? this.thread.x : this.thread.x + shift;
    const logit = logits[row][col] + ape[this.rem(position, rate)][col];
    const kept = logit > peak ? this.decay(peak - logit) : 1;
    const weight = logit > peak ? 1 : this.decay(logit - peak);
    peak = Math.max(peak, logit);
    total = total * kept + weight;
    sum = sum * kept + weight * values[row][col];
  }
  return sum / total;
}

export const kv_compress = builtin<'kv_compress'>(
  ({ values, logits, ape, positions, y }, { rate, width, ring, overlap }, plan) => {
    plan.draw(y, pool, values, logits, ape, positions, rate, ring, overlap ? width : 0);
  },
);
