import { builtin } from '../builtin.ts';
import type { Fragment } from '../glsl/natives.ts';
import type { Matrix, Vector } from '../pass.ts';
import { sliced, transposed, withAxis } from '../view.ts';

export const kv_cache_append_head_major = builtin<'kv_cache_append_head_major'>(
  ({ cache_k, cache_v, new_k, new_v }, { cache_len, new_tokens }, plan) => {
    plan.copy(transposed(sliced(transposed(cache_k), cache_len, new_tokens)), new_k);
    plan.copy(transposed(sliced(transposed(cache_v), cache_len, new_tokens)), new_v);
  },
);

export const kv_cache_append_token_major = builtin<'kv_cache_append_token_major'>(
  ({ cache_k, cache_v, new_k, new_v }, { cache_len, new_tokens }, plan) => {
    plan.copy(sliced(cache_k, cache_len, new_tokens), new_k);
    plan.copy(sliced(cache_v, cache_len, new_tokens), new_v);
  },
);

function slotOf(this: Fragment, table: Vector, blockSize: number, cacheLen: number): number {
  const position = cacheLen + this.thread.x;
  return table[this.div(position, blockSize)] * blockSize + this.rem(position, blockSize);
}

export const paged_kv_write = builtin<'paged_kv_write'>(
  ({ cache_k, cache_v, new_k, new_v, block_table }, { new_tokens, block_size, cache_len }, plan) => {
    const slots = plan.scratch('i32', [new_tokens]);
    plan.draw(slots, slotOf, block_table, block_size, cache_len);
    plan.copy(cache_k, new_k, slots);
    plan.copy(cache_v, new_v, slots);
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
