import { builtin } from '../builtin.ts';
import type { Thread } from '../glsl/natives.ts';

function position(this: Thread, cacheLen: number, _period: number, _base: number): number {
  return cacheLen + this.thread.x;
}

function ring(this: Thread, cacheLen: number, period: number, base: number): number {
  return base + this.rem(cacheLen + this.thread.x, period);
}

function blockStart(this: Thread, cacheLen: number, period: number, _base: number): number {
  return this.div(cacheLen + this.thread.x, period) * period;
}

function closedCount(this: Thread, cacheLen: number, period: number, _base: number): number {
  return this.div(cacheLen + this.thread.x + 1, period);
}

function closedEntry(this: Thread, cacheLen: number, period: number, base: number): number {
  const at = cacheLen + this.thread.x;
  if (this.rem(at + 1, period) !== 0) return -1;
  return base + this.div(at, period);
}

const MAPPINGS = { position, ring, block_start: blockStart, closed_count: closedCount, closed_entry: closedEntry };

export const position_map = builtin<'position_map'>(({ y }, { mapping, cache_len, period, base }, plan) => {
  plan.draw(y, MAPPINGS[mapping], cache_len, period, base);
});
