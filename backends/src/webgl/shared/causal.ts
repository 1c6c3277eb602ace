import type { Thread } from '../glsl/natives.ts';
import type { Vector } from '../pass.ts';
import type { Plan } from '../plan.ts';
import type { TextureView } from '../view.ts';
import { attend, type WebGlAttention } from './attend.ts';

/** Lists the last `span` positions up to each query's own. A block size of 0 means that a position is its own slot. */
function visibleSlot(this: Thread, table: Vector, blockSize: number, cacheLen: number, span: number): number {
  const position = cacheLen + this.thread.y - span + 1 + this.thread.x;
  if (position < 0) return -1;
  if (blockSize === 0) return position;
  return table[this.div(position, blockSize)] * blockSize + this.rem(position, blockSize);
}

export interface Causal {
  readonly cacheLen: number;
  readonly capacity: number;
  readonly window: number;
  readonly pages?: { readonly table: TextureView; readonly blockSize: number };
}

/** The most positions that a query can see. */
export function visibleAtMost(capacity: number, window: number): number {
  return window > 0 ? Math.min(window, capacity) : capacity;
}

export function attendCausally(
  plan: Plan,
  attention: WebGlAttention,
  { cacheLen, capacity, window, pages }: Causal,
): void {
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
