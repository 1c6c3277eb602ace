/** The state of several sequences: a pool of slots, of which each sequence names one. */
import type { Source, Stream, Tensor } from '@opdiff/harness/spec';
import { size, valuesOf } from '@opdiff/harness/spec';
import type { Batch, Sequence } from '../sequences.ts';
import { drawSeqStarts, SEQUENCE_PARAMS, sequencesOf, withPadding, withUnused } from '../sequences.ts';

export const POOL_PARAMS = {
  ...SEQUENCE_PARAMS,
  slots: size('states in the pool; at least seqs', {
    default: ({ seqs }) => seqs + 2,
    drawUpTo: 16,
    added: true,
    when: 'batched',
  }),
};

export interface Pool extends Batch {
  readonly slots: number;
}

/** Ends the formula of an op with a pool. */
export const POOL_FORMULA =
  'With batched, each sequence s runs alone on state[state_slots[s]], and no two name one slot. Where has_state[s] is 0 ' +
  'it starts from zeros, whatever the slot holds. A slot that is not named, or whose sequence is empty, keeps its bits';

/** The axis that `batched` puts before those of one state. */
export function slotAxis({ batched, slots }: Pool): Record<string, number> {
  return batched ? { slots } : {};
}

export function poolProblem({ seqs, slots }: Pool): string | undefined {
  return slots < seqs ? `slots must be at least seqs (${seqs}), as each sequence has a slot of its own` : undefined;
}

export function poolRepair({ seqs, slots }: Pool): Partial<Pool> {
  return slots < seqs ? { slots: seqs } : {};
}

export interface PoolInputs {
  readonly state: Tensor;
  readonly seq_starts?: Tensor;
  readonly state_slots?: Tensor;
  readonly has_state?: Tensor;
}

export interface PooledSequence extends Sequence {
  readonly slot: number;
  readonly hasState: boolean;
}

export const hasTokens = ({ start, end }: Sequence): boolean => start < end;

/** The sequences of a call. Without `batched` it has one, in a pool of one. */
export function pooledSequences({ seq_starts, state_slots, has_state }: PoolInputs, tokens: number): PooledSequence[] {
  if (!seq_starts || !state_slots || !has_state) return [{ start: 0, end: tokens, slot: 0, hasState: true }];
  const [starts, slots, flags] = [seq_starts, state_slots, has_state].map(valuesOf);
  return sequencesOf(starts).map((sequence, seq) => ({ ...sequence, slot: slots[seq], hasState: flags[seq] !== 0 }));
}

/** In a larger pool, chance would seldom reach the slots past a count limit. */
const SMALL_POOL = 64;

/** One cycle through all slots, so that no sequence has the slot of its own index. */
function drawSlots({ seqs, slots }: Pool, stream: Stream): Int32Array {
  const cycle = stream.fork('state_slots').permutation(slots);
  if (slots > Math.max(SMALL_POOL, seqs)) {
    // The last sequence gets the last slot.
    const [from, to] = [cycle.indexOf(slots - 1), (cycle.indexOf(seqs - 1) + 1) % slots];
    [cycle[from], cycle[to]] = [cycle[to], cycle[from]];
  }
  const next = new Int32Array(slots);
  for (const [turn, slot] of cycle.entries()) next[slot] = cycle[(turn + 1) % slots];
  return next.subarray(0, seqs);
}

/** Sequences of this many tokens or more count as one kind. */
const LONG = 4;

/** Among sequences of one length, the last has a state and every second one before it: each length meets both flags. */
function drawFlags({ split }: Pool, starts: Int32Array, stream: Stream): number[] {
  const sequences = sequencesOf(starts);
  const draws = stream.fork('has_state');
  if (split === 'drawn') return sequences.map((_, seq) => draws.integer(seq, 0, 1));
  const seen = new Int32Array(LONG + 1);
  const backwards = sequences.reverse().map(({ start, end }) => ++seen[Math.min(end - start, LONG)] % 2);
  return backwards.reverse();
}

type Content = Source | ArrayLike<number>;

/**
 * A family's inputs, each of which has a row for each token but for the state and those that are `shared`. With
 * `batched` this adds the sequences, and poison in the padding and in every slot that no sequence goes on from.
 */
export function drawPool<Inputs extends Readonly<Record<string, Content>> & { readonly state: Content }>(
  pool: Pool,
  stream: Stream,
  inputs: Inputs,
  shared: readonly string[] = [],
): Inputs {
  if (!pool.batched) return inputs;
  const seq_starts = drawSeqStarts(pool, stream);
  const state_slots = drawSlots(pool, stream);
  const has_state = drawFlags(pool, seq_starts, stream);
  const live = new Set(state_slots.filter((_, seq) => has_state[seq] === 1));
  const padded = Object.entries(inputs).map(([name, content]) => [
    name,
    shared.includes(name) ? content : withPadding(content, seq_starts),
  ]);
  const state = withUnused(inputs.state, (slot) => !live.has(slot));
  return { ...Object.fromEntries(padded), state, seq_starts, state_slots, has_state };
}
