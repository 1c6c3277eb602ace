/** The sequences of a call on a pool of states. */
import type { Fragment } from './glsl/natives.ts';
import type { Vector } from './pass.ts';
import type { Plan } from './plan.ts';
import type { TextureView } from './view.ts';

export type Sequences = Readonly<Record<'seq_starts' | 'state_slots' | 'has_state', TextureView>>;

export function isBatch<Operands extends Partial<Sequences>>(operands: Operands): operands is Operands & Sequences {
  return operands.seq_starts !== undefined;
}

function findSequence(this: Fragment, starts: Vector, seqs: number): number {
  let low = this.integer(0);
  let high = seqs;
  while (low < high) {
    const middle = this.midpoint(low, high);
    if (starts[middle] <= this.thread.x) low = middle;
    else high = middle - 1;
  }
  if (low === seqs) return -1;
  return low;
}

/** For each token the index of its sequence, or −1 for padding. */
export function sequenceOfTokens(plan: Plan, { seq_starts, state_slots }: Sequences, tokens: number): TextureView {
  const found = plan.scratch('i32', [tokens]);
  plan.draw(found, findSequence, seq_starts, state_slots.shape[0]);
  return found;
}
