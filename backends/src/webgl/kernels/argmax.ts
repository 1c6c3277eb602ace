import { builtin } from '../builtin.ts';
import type { Thread } from '../glsl/natives.ts';
import type { Matrix } from '../pass.ts';

function largestAt(this: Thread, x: Matrix, cols: number, lastWins: boolean): number {
  let index = this.integer(0);
  let best = this.orderOf(x[this.thread.x][0]);
  for (let col = 1; col < cols; col++) {
    const order = this.orderOf(x[this.thread.x][col]);
    if (order > best || (lastWins && order === best)) {
      best = order;
      index = col;
    }
  }
  return index;
}

export const argmax = builtin<'argmax'>(({ x, index }, { cols, ties }, plan) => {
  plan.draw(index, largestAt, x, cols, ties === 'highest');
});
