import type { Thread } from '../glsl/natives.ts';
import { type Cube, type Matrix, type Real, real, type Vector } from '../pass.ts';
import type { Plan } from '../plan.ts';
import { MAX_TEXELS } from '../storage.ts';
import { type TextureView, threeAxes } from '../view.ts';

function score(this: Thread, q: Cube, keys: Cube, slots: Matrix, group: number, headDim: number, scale: Real): number {
  const token = this.thread.z;
  const head = this.thread.y;
  const slot = slots[token][this.thread.x];
  // gpu.js writes this as the lowest finite f32.
  if (slot < 0) return -Infinity;
  const kvHead = this.div(head, group);
  let sum = 0;
  for (let i = 0; i < headDim; i++) {
    sum += q[token][head][i] * keys[slot][kvHead][i];
  }
  return scale * sum;
}

function blend(
  this: Thread,
  scores: Cube,
  values: Cube,
  slots: Matrix,
  sinks: Vector,
  hasSinks: boolean,
  group: number,
  span: number,
): number {
  const token = this.thread.z;
  const head = this.thread.y;
  const kvHead = this.div(head, group);
  let peak = hasSinks ? sinks[head] : -Infinity;
  for (let i = 0; i < span; i++) {
    peak = Math.max(peak, scores[token][head][i]);
  }
  let total = hasSinks ? this.decay(sinks[head] - peak) : 0;
  let sum = 0;
  for (let i = 0; i < span; i++) {
    const slot = slots[token][i];
    if (slot < 0) continue;
    const weight = this.decay(scores[token][head][i] - peak);
    total += weight;
    sum += weight * values[slot][kvHead][this.thread.x];
  }
  return total > 0 ? sum / total : 0;
}

export interface WebGlAttention {
  readonly q: TextureView;
  /** [slots, kv heads, head size]. Any further outer axes count as slots. */
  readonly keys: TextureView;
  readonly values: TextureView;
  readonly sinks?: TextureView;
  readonly y: TextureView;
  readonly scale: number;
}

/** Each query attends to the cache slots in its row of `slots`. That row never grows past `room`. */
export function attend(
  plan: Plan,
  { q, keys, values, sinks, y, scale }: WebGlAttention,
  slots: TextureView,
  room: number,
): void {
  const [tokens, heads, headDim] = q.shape;
  const span = slots.shape[1];
  const group = heads / threeAxes(keys).shape[1];
  const scores = plan.scratch('f32', [tokens, heads, span], tokens * heads * room);
  plan.draw(scores, score, q, keys, slots, group, headDim, real(scale));
  plan.draw(y, blend, scores, values, slots, sinks ?? q, sinks !== undefined, group, span);
}

export function scoresFit(tokens: number, heads: number, room: number): true | string {
  return tokens * heads * room <= MAX_TEXELS || `its scores need more than the ${MAX_TEXELS} texels of a texture`;
}
