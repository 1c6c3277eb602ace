import type { CpuOperands } from './kernel.ts';

/** Sequence s has the tokens from `starts[s]` up to `starts[s + 1]`. */
export interface Sequences {
  readonly starts: Int32Array;
  readonly slots: Int32Array;
  readonly hasState: Int32Array;
}

/** Without `batched`, a call has one sequence in a pool of one. */
export function sequencesOf(
  operands: Pick<CpuOperands<'seq_starts' | 'state_slots' | 'has_state'>, 'indices'>,
  { batched, tokens }: { readonly batched: boolean; readonly tokens: number },
): Sequences {
  if (!batched) return { starts: Int32Array.of(0, tokens), slots: Int32Array.of(0), hasState: Int32Array.of(1) };
  return {
    starts: operands.indices('seq_starts'),
    slots: operands.indices('state_slots'),
    hasState: operands.indices('has_state'),
  };
}
