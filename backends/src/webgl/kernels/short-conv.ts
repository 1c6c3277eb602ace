import { builtin } from '../builtin.ts';
import type { Fragment } from '../glsl/natives.ts';
import type { Matrix } from '../pass.ts';

function convolve(this: Fragment, x: Matrix, weight: Matrix, state: Matrix, kept: number): number {
  const channel = this.thread.x;
  let sum = 0;
  for (let tap = 0; tap <= kept; tap++) {
    const row = this.thread.y + tap;
    sum += weight[channel][tap] * (row < kept ? state[row][channel] : x[row - kept][channel]);
  }
  return sum;
}

function shiftIn(this: Fragment, x: Matrix, state: Matrix, kept: number, tokens: number): number {
  const row = this.thread.y + tokens;
  return row < kept ? state[row][this.thread.x] : x[row - kept][this.thread.x];
}

export const short_conv = builtin<'short_conv'>(({ x, weight, state, y }, { tokens, width }, plan) => {
  plan.draw(y, convolve, x, weight, state, width - 1);
  plan.draw(state, shiftIn, x, state, width - 1, tokens);
});
