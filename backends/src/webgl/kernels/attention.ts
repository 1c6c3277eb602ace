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

/**
 * Lists the slots of the last `span` positions that each query sees, or −1. A block size of 0 means that a position is
 * its own slot, up to the end of a ring if `ringRows` is above 0.
 */
function visibleSlot(
  this: Fragment,
  places: Matrix,
  batched: boolean,
  firstEnd: number,
  endStep: number,
  span: number,
  table: Matrix,
  blockSize: number,
  ringRows: number,
): number {
  const token = this.thread.y;
  const end = batched ? places[token][0] : firstEnd + endStep * token;
  const position = end - span + this.thread.x;
  if (position < 0) return -1;
  if (blockSize === 0) return ringRows > 0 ? this.rem(position, ringRows) : position;
  const seq = batched ? places[token][1] : this.integer(0);
  return table[seq][this.div(position, blockSize)] * blockSize + this.rem(position, blockSize);
}

type Params = OpParams<'attention'> | OpParams<'paged_attention'>;

/** The most positions that a query can see. */
function visibleAtMost(capacity: number, window: number): number {
  return window > 0 ? Math.min(window, capacity) : capacity;
}

/** Where a cache keeps its positions. */
interface Addressing {
  readonly capacity: number;
  readonly ringRows?: number;
  readonly table?: TextureView;
  readonly blockSize?: number;
  /** What `placeInBatch` gives. */
  readonly places?: TextureView;
}

function attendCausally(plan: Plan, operands: Omit<Attention, 'scale'>, params: Params, addressing: Addressing): void {
  const { tokens, cache_len, window, causal, scale, has_softcap, softcap } = params;
  const unread: TextureView = { ...operands.q, dtype: 'i32' };
  const { capacity, ringRows = 0, table = unread, blockSize = 0, places = unread } = addressing;
  const room = visibleAtMost(capacity, window);
  const span = Math.min(room, cache_len + tokens);
  const firstEnd = cache_len + (causal ? 1 : tokens);
  const listed = (block: number, ring: number): TextureView => {
    const list = plan.scratch('i32', [tokens, span], tokens * room);
    plan.draw(list, visibleSlot, places, places !== unread, firstEnd, Number(causal), span, table, block, ring);
    return list;
  };
  const settings = { scale, softcap: has_softcap ? softcap : undefined, positions: operands.mask && listed(0, 0) };
  attend(plan, { ...operands, ...settings }, listed(blockSize, ringRows), room);
}

export const attention = builtin<'attention'>(
  ({ cache_k, cache_v, ...operands }, params, plan) => {
    const { cache_layout, capacity, ring } = params;
    const [keys, values] = cache_layout === 'head_major' ? [cache_k, cache_v].map(transposed) : [cache_k, cache_v];
    attendCausally(plan, { ...operands, keys, values }, params, { capacity, ringRows: ring ? capacity : 0 });
  },
  ({ tokens, heads, capacity, window }) => scoresFit(tokens, heads, visibleAtMost(capacity, window)),
);

export const paged_attention = builtin<'paged_attention'>(
  ({ cache_k: keys, cache_v: values, block_table: table, seq_starts, cache_lens, ...operands }, params, plan) => {
    const { tokens, block_size: blockSize, table_len, seqs, causal } = params;
    let places: TextureView | undefined;
    if (seq_starts && cache_lens) {
      places = plan.scratch('i32', [tokens, 2]);
      plan.draw(places, placeInBatch, seq_starts, cache_lens, seqs, causal);
    }
    const addressing = { capacity: table_len * blockSize, table, blockSize, places };
    attendCausally(plan, { ...operands, keys, values }, params, addressing);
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
