/** The short convolution of several sequences, as a gather from the rows of the pool and of x. */
import { arange, cat, dot, type FormulaTensor } from '@opdiff/harness/spec';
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
  const rows = cat([state.reshape(slots * kept, channels), x]);
  const startOf = (seq: FormulaTensor): FormulaTensor => seq_starts.indexSelect(0, seq);
  /** The row at a place in a sequence, where its state has the places below 0. Row −1 is zeros. */
  const rowAt = (seq: FormulaTensor, place: FormulaTensor): FormulaTensor => {
    const old = state_slots.indexSelect(0, seq).add(1).mul(kept).add(place).where(has_state.indexSelect(0, seq), -1);
    return old.where(place.lt(0), startOf(seq).add(place.add(slots * kept)));
  };

  const token = arange(tokens).unsqueeze(1);
  const seq = lastWhere(seq_starts.le(token));
  const taps = rowAt(seq, token.sub(startOf(seq)).add(arange(width).sub(kept))).where(seq.lt(seqs), -1);

  const owner = lastWhere(state_slots.eq(arange(slots).unsqueeze(1)));
  const length = startOf(owner.add(1)).sub(startOf(owner));
  const before = arange(kept).sub(kept);
  const after = before.add(length);
  const moved = rowAt(owner, shifts ? after : before.where(after.lt(0), after));
  const stored = moved.where(length.gt(0), arange(slots * kept).reshape(slots, kept));
  return {
    y: dot(rows.indexSelect(0, taps).transpose(1, 2), weight).reshape({ tokens, channels }),
    state: rows.indexSelect(0, stored),
  };
}
