import { builtin } from '../builtin.ts';
import type { Fragment } from '../glsl/natives.ts';
import { type Cube, type Matrix, type Real, real, type Vector } from '../pass.ts';
import type { Plan } from '../plan.ts';
import { MAX_TEXELS } from '../storage.ts';
import { type TextureView, threeAxes, transposed, withAxis } from '../view.ts';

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

function blend(
  this: Fragment,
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

interface WebGlAttention {
  readonly q: TextureView;
  /** [slots, kv heads, head size]. Any further outer axes count as slots. */
  readonly keys: TextureView;
  readonly values: TextureView;
  readonly sinks?: TextureView;
  readonly y: TextureView;
  readonly scale: number;
}

/** Each query attends to the cache slots in its row of `slots`. That row never grows past `room`. */
function attend(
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

function scoresFit(tokens: number, heads: number, room: number): true | string {
  return tokens * heads * room <= MAX_TEXELS || `its scores need more than the ${MAX_TEXELS} texels of a texture`;
}

/** Lists the last `span` positions up to each query's own. A block size of 0 means that a position is its own slot. */
function visibleSlot(this: Fragment, table: Vector, blockSize: number, cacheLen: number, span: number): number {
  const position = cacheLen + this.thread.y - span + 1 + this.thread.x;
  if (position < 0) return -1;
  if (blockSize === 0) return position;
  return table[this.div(position, blockSize)] * blockSize + this.rem(position, blockSize);
}

interface Causal {
  readonly cacheLen: number;
  readonly capacity: number;
  readonly window: number;
  readonly pages?: { readonly table: TextureView; readonly blockSize: number };
}

/** The most positions that a query can see. */
function visibleAtMost(capacity: number, window: number): number {
  return window > 0 ? Math.min(window, capacity) : capacity;
}

function attendCausally(plan: Plan, attention: WebGlAttention, { cacheLen, capacity, window, pages }: Causal): void {
  const [tokens] = attention.q.shape;
  const room = visibleAtMost(capacity, window);
  const span = Math.min(room, cacheLen + tokens);
  const slots = plan.scratch('i32', [tokens, span], tokens * room);
  plan.draw(
    slots,
    visibleSlot,
    pages?.table ?? { ...attention.q, dtype: 'i32' },
    pages?.blockSize ?? 0,
    cacheLen,
    span,
  );
  attend(plan, attention, slots, room);
}

export const attention = builtin<'attention'>(
  ({ q, cache_k, cache_v, sinks, y }, { cache_layout, cache_len, capacity, window, scale }, plan) => {
    const [keys, values] = cache_layout === 'head_major' ? [cache_k, cache_v].map(transposed) : [cache_k, cache_v];
    attendCausally(plan, { q, keys, values, sinks, y, scale }, { cacheLen: cache_len, capacity, window });
  },
  ({ tokens, heads, capacity, window }) => scoresFit(tokens, heads, visibleAtMost(capacity, window)),
);

export const paged_attention = builtin<'paged_attention'>(
  ({ q, cache_k, cache_v, block_table, y }, { block_size, table_len, cache_len, window, scale }, plan) => {
    const pages = { table: block_table, blockSize: block_size };
    const causal = { cacheLen: cache_len, capacity: table_len * block_size, window, pages };
    attendCausally(plan, { q, keys: cache_k, values: cache_v, y, scale }, causal);
  },
  ({ tokens, heads, block_size, table_len, window }) =>
    scoresFit(tokens, heads, visibleAtMost(table_len * block_size, window)),
);

export const sparse_attention = builtin<'sparse_attention'>(
  ({ q, kv, indices, sinks, y }, { picks, scale }, plan) => {
    const oneHead = withAxis(kv, 1);
    attend(plan, { q, keys: oneHead, values: oneHead, sinks, y, scale }, indices, picks);
  },
  ({ tokens, heads, picks }) => scoresFit(tokens, heads, picks),
);
