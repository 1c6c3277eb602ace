/** The mistakes of any op with a pool of states. Each changes which tokens run from which slot into which. */
import type { Expected, Fault, FaultClass, FaultContext, Tensor } from '@opdiff/harness/spec';
import { valuesOf } from '@opdiff/harness/spec';
import { rowOf, stackRows } from '../rows.ts';
import { hasTokens, type Pool, type PooledSequence, type PoolInputs, pooledSequences } from './state-pool.ts';

interface Outputs {
  readonly y: Expected;
  readonly state: Expected;
}

/** What a kernel does for one sequence. It stores its state in `slot` even if it has no tokens. */
interface Run extends PooledSequence {
  /** The slot that it starts from. Default: its own. */
  readonly from?: number;
}

interface Call {
  readonly sequences: readonly PooledSequence[];
  readonly tokens: number;
  holdsNaN(slot: number): boolean;
}

interface Mistake {
  readonly name: string;
  readonly class: FaultClass;
  readonly looksLike: string;
  runs(call: Call): Run[];
}

/** Changes each sequence, and leaves out the empty ones. */
function changing(change: (sequence: PooledSequence, seq: number, call: Call) => Partial<Run>): Mistake['runs'] {
  return (call) => call.sequences.map((own, seq) => ({ ...own, ...change(own, seq, call) })).filter(hasTokens);
}

const MISTAKES: readonly Mistake[] = [
  {
    name: 'batch-index-zero',
    class: 'index arithmetic',
    looksLike: "the batch index is always 0: every sequence uses the first one's slot",
    runs: changing((_own, _seq, { sequences }) => ({ slot: sequences[0].slot })),
  },
  {
    name: 'batch-index-zero-in-turn',
    class: 'index arithmetic',
    looksLike: "the batch index is always 0: the sequences use the first one's slot, one after the other",
    runs({ sequences }) {
      const filled = sequences.filter(hasTokens);
      // What has run since the slot was last cleared is as one sequence.
      const ends = filled.filter((_, index) => filled[index + 1]?.hasState !== true).map(({ end }) => end);
      const firsts = filled.filter(({ hasState }, index) => index === 0 || !hasState);
      return firsts.map((first, index) => ({ ...first, end: ends[index], slot: sequences[0].slot }));
    },
  },
  {
    name: 'slot-is-sequence-index',
    class: 'index arithmetic',
    looksLike: 'sequence s uses slot s, not state_slots[s]',
    runs: changing((_, seq) => ({ slot: seq })),
  },
  {
    name: 'stored-by-sequence-index',
    class: 'index arithmetic',
    looksLike: 'sequence s starts from its own slot, but stores its state in slot s',
    runs: changing(({ slot }, seq) => ({ from: slot, slot: seq })),
  },
  {
    name: 'stale-slot',
    class: 'recurrent state',
    looksLike: 'has_state is ignored: a new sequence goes on from what its slot held',
    runs: changing(() => ({ hasState: true })),
  },
  {
    name: 'slot-times-zero',
    class: 'unused slots',
    looksLike: "a new sequence's slot is multiplied by zero, which keeps a NaN",
    runs: changing(({ hasState, slot }, _, { holdsNaN }) => ({ hasState: hasState || holdsNaN(slot) })),
  },
  {
    name: 'has-state-inverted',
    class: 'recurrent state',
    looksLike: 'has_state is taken to mean "starts from zeros"',
    runs: changing(({ hasState }) => ({ hasState: !hasState })),
  },
  {
    name: 'has-state-of-first',
    class: 'index arithmetic',
    looksLike: "the first sequence's has_state counts for all",
    runs: changing((_own, _seq, { sequences }) => ({ hasState: sequences[0].hasState })),
  },
  {
    name: 'has-state-by-slot',
    class: 'index arithmetic',
    looksLike: 'has_state is indexed by the slot, not by the sequence',
    runs: changing(({ slot }, _, { sequences }) => ({ hasState: sequences[slot]?.hasState ?? true })),
  },
  {
    name: 'equal-lengths-assumed',
    class: 'index arithmetic',
    looksLike: 'seq_starts is ignored: each sequence takes an equal share of the tokens',
    runs: changing((_, seq, { sequences, tokens }) => {
      const share = Math.ceil(tokens / sequences.length);
      return { start: seq * share, end: Math.min((seq + 1) * share, tokens) };
    }),
  },
  {
    name: 'state-crosses-sequences',
    class: 'recurrent state',
    looksLike: 'a sequence goes on from the tokens of the one before it, not from its own slot',
    runs({ sequences }) {
      const filled = sequences.filter(hasTokens);
      return filled.map(({ end, slot }) => ({ ...filled[0], from: filled[0].slot, end, slot }));
    },
  },
  {
    name: 'padding-in-last-sequence',
    class: 'unused slots',
    looksLike: 'the last sequence runs to the end of the tokens, so the padding gets into its state',
    runs: changing((_, seq, { sequences, tokens }) => (seq === sequences.length - 1 ? { end: tokens } : {})),
  },
  {
    name: 'empty-sequence-stored',
    class: 'recurrent state',
    looksLike: 'an empty sequence stores the state that it starts from, so with has_state 0 it clears its slot',
    runs: ({ sequences }) => [...sequences],
  },
  {
    name: 'empty-sequence-clears-slot',
    class: 'recurrent state',
    looksLike: 'an empty sequence stores zeros in its slot, even with has_state 1',
    runs: ({ sequences }) => sequences.map((own) => ({ ...own, hasState: own.hasState && hasTokens(own) })),
  },
  {
    name: 'empty-sequence-takes-a-token',
    class: 'tails',
    looksLike: 'an empty sequence runs the token at its start, which is not its own, into its slot',
    runs: changing(({ start, end }, _, { tokens }) => ({ end: Math.min(Math.max(end, start + 1), tokens) })),
  },
];

function numbers(shape: readonly number[], values: ArrayLike<number>): Tensor {
  return { dtype: 'f64', shape, data: Float64Array.from(values) };
}

/** Slices along the first axis, in this order. One that is undefined holds zeros. */
function picked(tensor: Tensor, slices: readonly (number | undefined)[]): Tensor {
  const values = valuesOf(tensor);
  const length = values.length / tensor.shape[0];
  const sliceAt = (slice?: number): ArrayLike<number> => (slice === undefined ? [] : rowOf(values, slice, length));
  return numbers(
    tensor.shape.with(0, slices.length),
    stackRows(slices.length, length, (at) => sliceAt(slices[at])),
  );
}

/** What an output held before, with slice i of `result` in slice `places[i]`. Of two for one place, the later stays. */
function scattered(before: Tensor, result: Expected, places: readonly number[]): Expected {
  const value = valuesOf(before).slice();
  const radius = result.radius && new Float64Array(value.length);
  const length = value.length / before.shape[0];
  for (const [slice, place] of places.entries()) {
    value.set(rowOf(result.value, slice, length), place * length);
    if (result.radius) radius?.set(rowOf(result.radius, slice, length), place * length);
  }
  return { value, radius };
}

/** Runs may share tokens and slots, which no valid call does. So the reference gets a copy of both for each. */
function outputsOf<P extends Pool, Inputs extends PoolInputs>(
  runs: readonly Run[],
  perToken: readonly (keyof Inputs)[],
  { inputs, reference }: FaultContext<P, Inputs, Outputs>,
): Outputs {
  const tokens = runs.flatMap(({ start, end }) => Array.from({ length: end - start }, (_, at) => start + at));
  const starts = [0];
  for (const [seq, { start, end }] of runs.entries()) starts.push(starts[seq] + end - start);
  const seqs = runs.length;
  const sources = runs.map(({ hasState, slot, from = slot }) => (hasState ? from : undefined));
  const copies = {
    ...Object.fromEntries(perToken.map((name) => [name, picked(inputs[name] as Tensor, tokens)])),
    state: picked(inputs.state, sources),
    seq_starts: numbers([seqs + 1], starts),
    state_slots: numbers([seqs], [...runs.keys()]),
    has_state: numbers([seqs], new Array(seqs).fill(1)),
  };
  const params = { tokens: tokens.length, seqs, slots: seqs };
  const { y, state } = reference({ params: params as Partial<P>, inputs: copies as Partial<Inputs> });
  const rows = (inputs[perToken[0]] as Tensor).shape[0];
  const blank = numbers([rows], new Float64Array((y.value.length / tokens.length) * rows));
  const slots = runs.map(({ slot }) => slot);
  return { y: scattered(blank, y, tokens), state: scattered(inputs.state, state, slots) };
}

/** `perToken` names the inputs whose first axis is the tokens. */
export function poolFaults<P extends Pool, Inputs extends PoolInputs>(
  perToken: readonly (keyof Inputs)[],
): Fault<P, Inputs, Outputs>[] {
  return MISTAKES.map(({ runs, ...named }) => ({
    ...named,
    outputs(context) {
      const { inputs, params } = context;
      if (!params.batched) return undefined;
      const pool = valuesOf(inputs.state);
      const holdsNaN = (slot: number): boolean => Number.isNaN(pool[(slot * pool.length) / params.slots]);
      const sequences = pooledSequences(inputs, params.tokens);
      return outputsOf(runs({ sequences, tokens: params.tokens, holdsNaN }), perToken, context);
    },
  }));
}
