/** The passes that every kind of attention shares. */
import type { Fragment } from './glsl/natives.ts';
import { type Cube, type Matrix, type Real, real, type Vector } from './pass.ts';
import type { Plan } from './plan.ts';
import { MAX_TEXELS } from './storage.ts';
import { type TextureView, threeAxes } from './view.ts';

function score(
  this: Fragment,
  q: Cube,
  keys: Cube,
  slots: Matrix,
  group: number,
  headDim: number,
  scale: Real,
): number {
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

/** What follows the scale: that of FP8 keys, the cap if it is above 0, and the mask. */
function adjust(
  this: Fragment,
  scores: Cube,
  positions: Matrix,
  kScale: Vector,
  hasScale: boolean,
  softcap: Real,
  mask: Matrix,
  hasMask: boolean,
): number {
  const token = this.thread.z;
  const position = positions[token][this.thread.x];
  if (position < 0) return -Infinity;
  let adjusted = scores[token][this.thread.y][this.thread.x];
  if (hasScale) adjusted *= kScale[0];
  if (softcap > 0) {
    const small = this.decay((-2 * Math.abs(adjusted)) / softcap);
    adjusted = (Math.sign(adjusted) * softcap * (1 - small)) / (1 + small);
  }
  return hasMask ? adjusted + mask[token][position] : adjusted;
}

/** No literal gives −∞, so it comes as `nothing`. */
function logTotal(this: Fragment, scores: Cube, sinks: Vector, hasSinks: boolean, span: number, nothing: Real): number {
  const token = this.thread.y;
  const head = this.thread.x;
  let peak = hasSinks ? sinks[head] : -Infinity;
  for (let i = 0; i < span; i++) {
    peak = Math.max(peak, scores[token][head][i]);
  }
  if (peak <= -Infinity) return nothing;
  let total = hasSinks ? this.decay(sinks[head] - peak) : 0;
  for (let i = 0; i < span; i++) {
    total += this.decay(scores[token][head][i] - peak);
  }
  return peak + Math.log(total);
}

function blend(
  this: Fragment,
  scores: Cube,
  values: Cube,
  slots: Matrix,
  sinks: Vector,
  hasSinks: boolean,
  vScale: Vector,
  hasScale: boolean,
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
  if (hasScale) sum *= vScale[0];
  return total > 0 ? sum / total : 0;
}

export interface Attention {
  readonly q: TextureView;
  /** [slots, kv heads, head size]. Any further outer axes count as slots. */
  readonly keys: TextureView;
  readonly values: TextureView;
  readonly sinks?: TextureView;
  readonly k_scale?: TextureView;
  readonly v_scale?: TextureView;
  readonly mask?: TextureView;
  /** The mask's column for each of a query's slots. */
  readonly positions?: TextureView;
  readonly y: TextureView;
  readonly lse?: TextureView;
  readonly scale: number;
  readonly softcap?: number;
}

/** Each query attends to the cache slots in its row of `slots`. That row never grows past `room`. */
export function attend(plan: Plan, attention: Attention, slots: TextureView, room: number): void {
  const { q, keys, values, sinks, k_scale, v_scale, mask, positions = slots, y, lse, scale, softcap = 0 } = attention;
  const [tokens, heads, headDim] = q.shape;
  const span = slots.shape[1];
  const group = heads / threeAxes(keys).shape[1];
  const newScores = (): TextureView => plan.scratch('f32', [tokens, heads, span], tokens * heads * room);
  const scaled = newScores();
  plan.draw(scaled, score, q, keys, slots, group, headDim, real(scale));
  const scores = k_scale || softcap || mask ? newScores() : scaled;
  // q stands in for each operand that the call lacks.
  if (scores !== scaled)
    plan.draw(scores, adjust, scaled, positions, k_scale ?? q, !!k_scale, real(softcap), mask ?? q, !!mask);
  plan.draw(y, blend, scores, values, slots, sinks ?? q, !!sinks, v_scale ?? q, !!v_scale, group, span);
  if (lse) plan.draw(lse, logTotal, scores, sinks ?? q, !!sinks, span, real(-Infinity));
}

export function scoresFit(tokens: number, heads: number, room: number): true | string {
  return tokens * heads * room <= MAX_TEXELS || `its scores need more than the ${MAX_TEXELS} texels of a texture`;
}
