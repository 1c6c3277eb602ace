import type { OpParams } from '../../op-types.ts';
import { type Attention, attend, scoresFit } from '../attend.ts';
import { builtin } from '../builtin.ts';
import type { Fragment } from '../glsl/natives.ts';
import type { Matrix, Vector } from '../pass.ts';
import type { Plan } from '../plan.ts';
import { type TextureView, transposed, withAxis } from '../view.ts';

/** For each token, the position after the last that it sees, and its sequence. A padding token sees nothing. */
function placeInBatch(this: Fragment, starts: Vector, pasts: Vector, seqs: number, causal: boolean): number {
  const token = this.thread.y;
  let seq = this.integer(0);
  let most = seqs;
  while (seq < most) {
    const middle = this.midpoint(seq, most);
    if (starts[middle] <= token) seq = middle;
    else most = middle - 1;
  }
  if (seq === seqs) return 0;
  if (this.thread.x === 1) return seq;
  return pasts[seq] + (causal ? token + 1 : starts[seq + 1]) - starts[seq];
}

/** Lists the last `span` positions that each query sees. Those before the first are negative. */
function visiblePosition(
  this: Fragment,
  places: Matrix,
  batched: boolean,
  firstEnd: number,
  endStep: number,
  span: number,
): number {
  const end = batched ? places[this.thread.y][0] : firstEnd + endStep * this.thread.y;
  return end - span + this.thread.x;
}

function rowInRing(this: Fragment, positions: Matrix, capacity: number): number {
  const position = positions[this.thread.y][this.thread.x];
  if (position < 0) return -1;
  return this.rem(position, capacity);
}

function slotInPages(
  this: Fragment,
  positions: Matrix,
  table: Matrix,
  places: Matrix,
  batched: boolean,
  blockSize: number,
): number {
  const position = positions[this.thread.y][this.thread.x];
  if (position < 0) return -1;
  const seq = batched ? places[this.thread.y][1] : this.integer(0);
  return table[seq][this.div(position, blockSize)] * blockSize + this.rem(position, blockSize);
}

type Params = OpParams<'attention'> | OpParams<'paged_attention'>;

/** The most positions that a query can see. */
function visibleAtMost(capacity: number, window: number): number {
  return window > 0 ? Math.min(window, capacity) : capacity;
}

/** Stands in for an argument that a pass does not read. */
function unread(view: TextureView): TextureView {
  return { ...view, dtype: 'i32' };
}

function listPositions(plan: Plan, params: Params, room: number, q: TextureView, places?: TextureView): TextureView {
  const { tokens, cache_len, causal } = params;
  const span = Math.min(room, cache_len + tokens);
  const positions = plan.scratch('i32', [tokens, span], tokens * room);
  const firstEnd = cache_len + (causal ? 1 : tokens);
  plan.draw(positions, visiblePosition, places ?? unread(q), places !== undefined, firstEnd, Number(causal), span);
  return positions;
}

function settingsOf({ scale, has_softcap, softcap }: Params): Pick<Attention, 'scale' | 'softcap'> {
  return { scale, softcap: has_softcap ? softcap : undefined };
}

export const attention = builtin<'attention'>(
  ({ cache_k, cache_v, ...operands }, params, plan) => {
    const { tokens, cache_layout, capacity, window, ring } = params;
    const [keys, values] = cache_layout === 'head_major' ? [cache_k, cache_v].map(transposed) : [cache_k, cache_v];
    const room = visibleAtMost(capacity, window);
    const positions = listPositions(plan, params, room, operands.q);
    const slots = ring ? plan.scratch('i32', positions.shape, tokens * room) : positions;
    if (ring) plan.draw(slots, rowInRing, positions, capacity);
    attend(plan, { ...operands, ...settingsOf(params), keys, values, positions }, slots, room);
  },
  ({ tokens, heads, capacity, window }) => scoresFit(tokens, heads, visibleAtMost(capacity, window)),
);

export const paged_attention = builtin<'paged_attention'>(
  ({ cache_k: keys, cache_v: values, block_table, seq_starts, cache_lens, ...operands }, params, plan) => {
    const { tokens, block_size, table_len, window, batched, seqs, causal } = params;
    let places: TextureView | undefined;
    if (seq_starts && cache_lens) {
      places = plan.scratch('i32', [tokens, 2]);
      plan.draw(places, placeInBatch, seq_starts, cache_lens, seqs, causal);
    }
    const room = visibleAtMost(table_len * block_size, window);
    const positions = listPositions(plan, params, room, operands.q, places);
    const slots = plan.scratch('i32', positions.shape, tokens * room);
    plan.draw(slots, slotInPages, positions, block_table, places ?? positions, batched, block_size);
    attend(plan, { ...operands, ...settingsOf(params), keys, values, positions }, slots, room);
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
