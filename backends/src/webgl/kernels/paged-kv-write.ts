import { builtin } from '../builtin.ts';
import type { Thread } from '../glsl/natives.ts';
import type { Vector } from '../pass.ts';

function slotOf(this: Thread, table: Vector, blockSize: number, cacheLen: number): number {
  const position = cacheLen + this.thread.x;
  return table[this.div(position, blockSize)] * blockSize + this.rem(position, blockSize);
}

export const paged_kv_write = builtin<'paged_kv_write'>(
  ({ cache_k, cache_v, new_k, new_v, block_table }, { new_tokens, block_size, cache_len }, plan) => {
    const slots = plan.scratch('i32', [new_tokens]);
    plan.draw(slots, slotOf, block_table, block_size, cache_len);
    plan.scatter(cache_k, new_k, slots);
    plan.scatter(cache_v, new_v, slots);
  },
);
