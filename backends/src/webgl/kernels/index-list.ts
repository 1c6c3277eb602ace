import { builtin } from '../builtin.ts';
import type { Thread } from '../glsl/natives.ts';
import type { Matrix, Vector } from '../pass.ts';

function listSlot(
  this: Thread,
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
