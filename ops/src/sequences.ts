/** Several sequences in one call: the params, operands and ragged draws that such ops share. */
import type { Source, Stream, Tensor } from '@opdiff/harness/spec';
import { choice, convention, size, UNUSED, valuesOf, writeValues } from '@opdiff/harness/spec';

export const SEQUENCE_PARAMS = {
  batched: convention(
    'the tokens are of several sequences: sequence s has those from seq_starts[s] up to seq_starts[s + 1], maybe none. ' +
      'Tokens from seq_starts[seqs] on are padding: they change no cache or state, and their outputs may hold anything',
    [false, true],
  ),
  seqs: size('sequences', { default: 3, drawUpTo: 12, typical: [1, 8], added: true, when: 'batched' }),
  split: choice(
    'how the case fills seq_starts; a kernel has no use for it',
    ['ragged', 'decodes', 'decodes_first', 'empties', 'drawn'],
    { when: 'batched' },
  ),
};

export interface Batch {
  readonly batched: boolean;
  readonly tokens: number;
  readonly seqs: number;
  readonly split: (typeof SEQUENCE_PARAMS.split.values)[number];
}

export const isBatched = ({ batched }: Pick<Batch, 'batched'>): boolean => batched;
const bounds = ({ seqs }: Pick<Batch, 'seqs'>): Record<string, number> => ({ bounds: seqs + 1 });
const perSequence = ({ seqs }: Pick<Batch, 'seqs'>): Record<string, number> => ({ seqs });

/** `seq_starts`, and an i32 for each sequence, as operands of an `OpSpec`. */
export const SEQ_STARTS = { access: 'read', type: 'i32', shape: bounds, present: isBatched } as const;
export const PER_SEQUENCE = { ...SEQ_STARTS, shape: perSequence } as const;
/** The same, as inputs of a `FormulaSpec`. */
export const SEQ_STARTS_INPUT = { type: 'i32', shape: bounds, when: 'batched' } as const;
export const PER_SEQUENCE_INPUT = { ...SEQ_STARTS_INPUT, shape: perSequence } as const;

/** A sequence that shares, with the others of its kind, the tokens that the short ones and the padding leave. */
const PREFILL = Infinity;
const RAGGED = [1, PREFILL, 2, PREFILL, 3];

interface Split {
  /** The tokens that a sequence gets, if there are enough. */
  length(seq: number, seqs: number, stream: Stream): number;
  /** Without a prefill, all tokens that are left over are padding as well. */
  padding(tokens: number, stream: Stream): number;
}

const third = (tokens: number): number => Math.floor(tokens / 3);

/** With 5 sequences, one in the middle is empty; with 6 or more, two in a row. */
function isAmongEmpties(seq: number, seqs: number): boolean {
  if (seq === 0) return seqs > 1;
  if (seq === seqs - 1) return seqs > 2;
  return (seq === 2 && seqs > 4) || (seq === 3 && seqs > 5);
}

const SPLITS: Readonly<Record<Batch['split'], Split>> = {
  ragged: { length: (seq, seqs) => (seqs === 1 ? PREFILL : RAGGED[seq % RAGGED.length]), padding: () => 0 },
  decodes: { length: () => 1, padding: () => 0 },
  decodes_first: { length: (seq, seqs) => (2 * (seq + 1) <= seqs ? 1 : PREFILL), padding: () => 1 },
  empties: { length: (seq, seqs) => (isAmongEmpties(seq, seqs) ? 0 : PREFILL), padding: third },
  drawn: {
    length: (seq, seqs, stream) =>
      seq === stream.integer(-1, 0, seqs - 1) ? PREFILL : stream.pick(seq, [0, ...RAGGED]),
    padding: (tokens, stream) => stream.pick(-2, [0, 1, third(tokens)]),
  },
};

/**
 * `seq_starts` for a case. At least one token is no padding. Where tokens are too few, the last sequences get them, so
 * that a thin case with many sequences reaches its end. Calls with the family's stream all give the same.
 */
export function drawSeqStarts({ tokens, seqs, split }: Omit<Batch, 'batched'>, shared: Stream): Int32Array {
  const stream = shared.fork('seq_starts');
  const wanted = Array.from({ length: seqs }, (_, seq) => SPLITS[split].length(seq, seqs, stream));
  const lengths = new Int32Array(seqs);
  let left = Math.max(1, tokens - SPLITS[split].padding(tokens, stream));
  const grow = (seq: number, most: number): void => {
    const more = Math.min(most, wanted[seq] - lengths[seq], left);
    lengths[seq] += more;
    left -= more;
  };
  const backwards = wanted.map((_, seq) => seqs - 1 - seq);
  for (const seq of backwards) grow(seq, 1);
  for (const seq of backwards) if (wanted[seq] !== PREFILL) grow(seq, left);
  const prefills = backwards.filter((seq) => wanted[seq] === PREFILL);
  for (const [turn, seq] of prefills.entries()) {
    const sharers = prefills.length - turn;
    // Each is within a fifth of an even share.
    grow(seq, sharers === 1 ? left : Math.round((left / sharers) * stream.uniform(seqs + seq, 0.8, 1.2)));
  }
  const starts = new Int32Array(seqs + 1);
  for (const [seq, length] of lengths.entries()) starts[seq + 1] = starts[seq] + length;
  return starts;
}

/** The tokens from `start` up to `end`. */
export interface Sequence {
  readonly start: number;
  readonly end: number;
}

export function sequencesOf(starts: ArrayLike<number>): Sequence[] {
  return Array.from({ length: starts.length - 1 }, (_, seq) => ({ start: starts[seq], end: starts[seq + 1] }));
}

/** The same content, with poison in some slices along the first axis. */
export function withUnused(content: Source | ArrayLike<number>, isUnused: (slice: number) => boolean): Source {
  return (target, stream) => {
    if (typeof content === 'function') content(target, stream);
    else writeValues(target, 0, content);
    const [slices, ...inner] = target.shape;
    const unused = new Float64Array(inner.reduce((count, length) => count * length, 1)).fill(UNUSED);
    for (let slice = 0; slice < slices; slice++)
      if (isUnused(slice)) writeValues(target, slice * unused.length, unused);
  };
}

/** For an input whose first axis is the tokens: poison in the padding. */
export function withPadding(content: Source | ArrayLike<number>, starts: Int32Array): Source {
  return withUnused(content, (token) => token >= starts[starts.length - 1]);
}

/** A spec's `unjudgedFrom`, for outputs whose first axis is the tokens. */
export function paddingOf(...outputs: string[]): (inputs: { readonly seq_starts?: Tensor }) => Record<string, number> {
  return ({ seq_starts }) => {
    const end = seq_starts && valuesOf(seq_starts).at(-1);
    return end === undefined ? {} : Object.fromEntries(outputs.map((name) => [name, end]));
  };
}

/**
 * Named cases that have each split. `long` tokens give two prefills of over a third of that each, at odd places. Ten
 * ragged sequences have each length twice, five apart.
 */
export function sequenceCases(long: number): (Batch & { readonly why: string; readonly poison?: 'nan' })[] {
  const cases = [
    { why: 'short sequences between longer ones', tokens: 31, seqs: 10, split: 'ragged' },
    { why: 'long sequences that start off any tile', tokens: long, seqs: 5, split: 'ragged' },
    { why: 'a batch of one sequence', tokens: 5, seqs: 1, split: 'decodes_first' },
    { why: 'one token of each sequence', tokens: 4, seqs: 4, split: 'decodes' },
    { why: 'as many tokens as sequences, but not one of each', tokens: 5, seqs: 5, split: 'empties' },
    { why: 'more sequences with tokens than a subgroup has lanes', tokens: 67, seqs: 35, split: 'ragged' },
    { why: 'a decode step padded to a captured size', tokens: 8, seqs: 3, split: 'decodes' },
    { why: 'decodes, prefills and one padding token', tokens: 14, seqs: 4, split: 'decodes_first' },
    { why: 'empty sequences first, in the middle and last', tokens: 13, seqs: 7, split: 'empties' },
    { why: 'zero times what must not matter is NaN', tokens: 13, seqs: 7, split: 'empties', poison: 'nan' },
  ] as const;
  return cases.map((row) => ({ ...row, batched: true }));
}
