/** The short convolution of several sequences, as a gather from the rows of the pool and of x. */
import { arange, cat, dot, type FormulaTensor, tabulate } from '@opdiff/harness/spec';
import type { Pool } from '../recurrent/state-pool.ts';

type Inputs = Readonly<Record<'x' | 'weight' | 'state' | 'seq_starts' | 'state_slots' | 'has_state', FormulaTensor>>;
type Sizes = Pool & Readonly<Record<'channels' | 'width', number>>;

/** For each row of conditions, the last column that holds, or −1. By halves, since `amax` gives no index type. */
function lastWhere(conditions: FormulaTensor): FormulaTensor {
  let columns = arange(conditions.shape[1]).where(conditions, -1);
  while (columns.shape[1] > 1) {
    const [length, half] = [columns.shape[1], Math.ceil(columns.shape[1] / 2)];
    columns = columns.narrow(1, 0, half).maximum(columns.narrow(1, length - half, half));
  }
  return columns;
}

/** Without `shifts`, which is a known fault, the old rows of a short sequence stay where they were. */
export function convolveBatch(inputs: Inputs, sizes: Sizes, shifts = true): Record<'y' | 'state', FormulaTensor> {
  const { x, weight, state, seq_starts, state_slots, has_state } = inputs;
  const { tokens, channels, width, seqs, slots } = sizes;
  const kept = width - 1;
  const rows = cat([x, state.reshape(slots * kept, channels)]);
  const [starts, ends] = [0, 1].map((first) => seq_starts.narrow(0, first, seqs));
  // Takes the rows before a sequence's start to its state; without one, to below row 0, where zeros are read.
  const toState = state_slots
    .mul(kept)
    .add(tokens + kept)
    .where(has_state, 0)
    .sub(starts);
  const rowAt = (seq: FormulaTensor, token: FormulaTensor): FormulaTensor =>
    token.where(token.ge(starts.indexSelect(0, seq)), token.add(toState.indexSelect(0, seq)));

  const token = tabulate([tokens, 1], (index) => index);
  const seq = lastWhere(seq_starts.le(token));
  const window = tabulate([tokens, width], (index) => Math.floor(index / width) + (index % width) - kept);
  const taps = rowAt(seq, window).where(seq.lt(seqs), -1);

  const owner = lastWhere(state_slots.eq(tabulate([slots, 1], (slot) => slot)));
  const [start, end] = [starts, ends].map((bounds) => bounds.indexSelect(0, owner));
  const back = tabulate([slots, kept], (index) => (index % kept) - kept);
  const last = end.add(back);
  const moved = rowAt(owner, shifts ? last : last.where(last.ge(start), start.add(back)));
  const stored = moved.where(
    start.lt(end),
    tabulate([slots, kept], (index) => tokens + index),
  );
  return {
    y: dot(rows.indexSelect(0, taps).transpose(1, 2), weight).reshape({ tokens, channels }),
    state: rows.indexSelect(0, stored),
  };
}
