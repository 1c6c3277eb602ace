import { FLOAT_TYPES } from '@opdiff/harness/dtype';
import type { OpOperands } from '../../op-types.ts';
import { writeBlocks } from '../blocks.ts';
import { type Builtin, builtin } from '../builtin.ts';
import type { Fragment } from '../glsl/natives.ts';
import type { Cube, Matrix, Vector } from '../pass.ts';
import type { Plan } from '../plan.ts';
import { sliced, type TextureView, threeAxes, transposed, withAxis } from '../view.ts';

type Caches = OpOperands<'kv_cache_append_token_major', TextureView>;

function inSteps(this: Fragment, x: Cube, scale: Vector): number {
  return x[this.thread.z][this.thread.y][this.thread.x] / scale[0];
}

/** Stores token t of the new keys and values in slot `slots[t]`. `byToken` shows a view as [tokens, heads, elements]. */
function storeInSlots(plan: Plan, operands: Caches, slots: TextureView, byToken = threeAxes): void {
  for (const side of ['k', 'v'] as const) {
    const [cache, rows] = [byToken(operands[`cache_${side}`]), byToken(operands[`new_${side}`])];
    const scale = operands[`${side}_scale`];
    if (cache.dtype === 'q8_0' || cache.dtype === 'q4_0') {
      writeBlocks(plan, cache, rows, slots);
    } else if (scale === undefined) {
      plan.copy(cache, rows, slots);
    } else {
      const steps = plan.scratch('f32', rows.shape);
      plan.draw(steps, inSteps, rows, scale);
      plan.copy(cache, steps, slots);
    }
  }
}

/** The two layouts differ only in their views. A run of float rows needs no list of slots. */
function append(byToken: typeof threeAxes): Builtin {
  return builtin<'kv_cache_append_token_major'>((operands, params, plan) => {
    const { cache_len, new_tokens, capacity, ring, cache_type } = params;
    if (ring || !(FLOAT_TYPES as readonly string[]).includes(cache_type)) {
      const slots = plan.scratch('i32', [new_tokens]);
      plan.draw(slots, ringSlot, cache_len, capacity, 0);
      storeInSlots(plan, operands, slots, byToken);
      return;
    }
    plan.copy(byToken(sliced(byToken(operands.cache_k), cache_len, new_tokens)), operands.new_k);
    plan.copy(byToken(sliced(byToken(operands.cache_v), cache_len, new_tokens)), operands.new_v);
  });
}

export const kv_cache_append_head_major = append(transposed);
export const kv_cache_append_token_major = append(threeAxes);

function slotOf(this: Fragment, table: Vector, blockSize: number, cacheLen: number): number {
  const position = cacheLen + this.thread.x;
  return table[this.div(position, blockSize)] * blockSize + this.rem(position, blockSize);
}

function slotInBatch(
  this: Fragment,
  table: Matrix,
  starts: Vector,
  lengths: Vector,
  seqs: number,
  blockSize: number,
): number {
  const token = this.thread.x;
  if (token >= starts[seqs]) return -1;
  // The last sequence that starts at the token or before it: any empty ones come earlier.
  let seq = this.integer(0);
  let last = seqs - 1;
  while (seq < last) {
    const middle = this.midpoint(seq, last);
    if (starts[middle] <= token) seq = middle;
    else last = middle - 1;
  }
  const position = lengths[seq] + token - starts[seq];
  return table[seq][this.div(position, blockSize)] * blockSize + this.rem(position, blockSize);
}

export const paged_kv_write = builtin<'paged_kv_write'>(
  (operands, { new_tokens, block_size, cache_len, seqs }, plan) => {
    const { block_table, seq_starts, cache_lens } = operands;
    const slots = plan.scratch('i32', [new_tokens]);
    if (seq_starts && cache_lens) plan.draw(slots, slotInBatch, block_table, seq_starts, cache_lens, seqs, block_size);
    else plan.draw(slots, slotOf, block_table, block_size, cache_len);
    storeInSlots(plan, operands, slots);
  },
);

export const cast = builtin<'cast'>(({ x, y }, _params, plan) => plan.copy(y, x));

export const strided_copy = builtin<'strided_copy'>(({ x, y }, params, plan) => {
  const shape = [params.outer, params.middle, params.inner];
  plan.copy(
    { ...y, shape, offset: y.offset + params.y_offset, strides: [params.y_outer, params.y_middle, params.y_inner] },
    { ...x, shape, offset: x.offset + params.x_offset, strides: [params.x_outer, params.x_middle, params.x_inner] },
  );
});

export const scatter_rows = builtin<'scatter_rows'>(({ x, targets, cache }, _params, plan) => {
  plan.copy(withAxis(cache, 1), withAxis(x, 1), targets);
});

function ownPosition(this: Fragment, cacheLen: number, _period: number, _base: number): number {
  return cacheLen + this.thread.x;
}

function ringSlot(this: Fragment, cacheLen: number, period: number, base: number): number {
  return base + this.rem(cacheLen + this.thread.x, period);
}

function blockStart(this: Fragment, cacheLen: number, period: number, _base: number): number {
  return this.div(cacheLen + this.thread.x, period) * period;
}

function closedCount(this: Fragment, cacheLen: number, period: number, _base: number): number {
  return this.div(cacheLen + this.thread.x + 1, period);
}

function closedEntry(this: Fragment, cacheLen: number, period: number, base: number): number {
  const at = cacheLen + this.thread.x;
  if (this.rem(at + 1, period) !== 0) return -1;
  return base + this.div(at, period);
}

const MAPPINGS = {
  position: ownPosition,
  ring: ringSlot,
  block_start: blockStart,
  closed_count: closedCount,
  closed_entry: closedEntry,
};

export const position_map = builtin<'position_map'>(({ y }, { mapping, cache_len, period, base }, plan) => {
  plan.draw(y, MAPPINGS[mapping], cache_len, period, base);
});

function listSlot(
  this: Fragment,
  positions: Vector,
  selected: Matrix,
  hasSelected: boolean,
  window: number,
  ring: number,
  rate: number,
): number {
  const position = positions[this.thread.y];
  const entry = this.thread.x - window;
  if (entry < 0) {
    const seen = position + 1 + entry;
    if (seen < 0) return -1;
    return this.rem(seen, ring);
  }
  if (hasSelected) {
    const chosen = selected[this.thread.y][entry];
    if (chosen < 0) return -1;
    return ring + chosen;
  }
  if (entry >= this.div(position + 1, rate)) return -1;
  return ring + entry;
}

export const index_list = builtin<'index_list'>(({ positions, selected, indices }, { window, ring, rate }, plan) => {
  plan.draw(indices, listSlot, positions, selected ?? positions, selected !== undefined, window, ring, rate);
});
