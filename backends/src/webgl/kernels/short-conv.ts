import { builtin } from '../builtin.ts';
import type { Fragment } from '../glsl/natives.ts';
import type { Cube, Matrix, Vector } from '../pass.ts';
import { isBatch, sequenceOfTokens } from '../state-pool.ts';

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

/** The state that each sequence starts from. */
function gatherStates(this: Fragment, pool: Cube, slots: Vector, hasState: Vector): number {
  if (hasState[this.thread.z] === 0) return 0;
  return pool[slots[this.thread.z]][this.thread.y][this.thread.x];
}

function convolveBatch(
  this: Fragment,
  x: Matrix,
  weight: Matrix,
  states: Cube,
  seqOf: Vector,
  starts: Vector,
  kept: number,
): number {
  const channel = this.thread.x;
  const seq = seqOf[this.thread.y];
  if (seq < 0) return 0;
  let sum = 0;
  for (let tap = 0; tap <= kept; tap++) {
    const row = this.thread.y + tap - starts[seq];
    sum += weight[channel][tap] * (row < kept ? states[seq][row][channel] : x[this.thread.y + tap - kept][channel]);
  }
  return sum;
}

function shiftInBatch(this: Fragment, x: Matrix, states: Cube, starts: Vector, kept: number): number {
  const seq = this.thread.z;
  const row = this.thread.y + starts[seq + 1] - starts[seq];
  return row < kept ? states[seq][row][this.thread.x] : x[starts[seq] + row - kept][this.thread.x];
}

function slotUnlessEmpty(this: Fragment, starts: Vector, slots: Vector): number {
  if (starts[this.thread.x] === starts[this.thread.x + 1]) return -1;
  return slots[this.thread.x];
}

export const short_conv = builtin<'short_conv'>((operands, { tokens, channels, width, seqs }, plan) => {
  const { x, weight, state, y } = operands;
  const kept = width - 1;
  if (!isBatch(operands)) {
    plan.draw(y, convolve, x, weight, state, kept);
    plan.draw(state, shiftIn, x, state, kept, tokens);
    return;
  }
  const { seq_starts, state_slots, has_state } = operands;
  const before = plan.scratch('f32', [seqs, kept, channels]);
  const after = plan.scratch('f32', before.shape);
  const targets = plan.scratch('i32', [seqs]);
  plan.draw(before, gatherStates, state, state_slots, has_state);
  plan.draw(y, convolveBatch, x, weight, before, sequenceOfTokens(plan, operands, tokens), seq_starts, kept);
  plan.draw(after, shiftInBatch, x, before, seq_starts, kept);
  plan.draw(targets, slotUnlessEmpty, seq_starts, state_slots);
  plan.copy(state, after, targets);
});
