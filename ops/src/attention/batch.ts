/** Several sequences in one call of paged attention: where each token stands, in a formula and in a drawn case. */
import { arange, type FormulaTensor, type Stream } from '@opdiff/harness/spec';
import { type Batch, drawSeqStarts, type Sequence, sequencesOf } from '../sequences.ts';

/** Each is [tokens, 1]. */
export interface Places {
  readonly seq: FormulaTensor;
  readonly position: FormulaTensor;
  /** The position of the sequence's last token. */
  readonly last: FormulaTensor;
}

/** By bisection: the last sequence that starts at or before each token. For padding that is `seqs`. */
export function sequenceOfTokens(seq_starts: FormulaTensor, tokens: number): FormulaTensor {
  const seqs = seq_starts.shape[0] - 1;
  const token = arange(tokens).unsqueeze(1);
  let seq = token.mul(0);
  for (let step = 2 ** Math.floor(Math.log2(seqs)); step >= 1; step /= 2) {
    const further = seq.add(step).minimum(seqs);
    seq = further.where(seq_starts.indexSelect(0, further).le(token), seq);
  }
  return seq;
}

export function placesOf(seq: FormulaTensor, seq_starts: FormulaTensor, cache_lens: FormulaTensor): Places {
  const shift = cache_lens.indexSelect(0, seq).sub(seq_starts.indexSelect(0, seq));
  const end = seq_starts.indexSelect(0, seq.add(1));
  return { seq, position: arange(seq.shape[0]).unsqueeze(1).add(shift), last: end.sub(1).add(shift) };
}

/** A sequence's tokens follow `past` positions. */
export interface CachedSequence extends Sequence {
  readonly past: number;
}

export function lengthOfSequence({ start, end, past }: CachedSequence): number {
  return past + end - start;
}

/**
 * The last sequence with tokens has `cache_len` positions before them. Of the others, the third has none, as a new
 * prompt, and the rest have fewer. An empty sequence holds nothing.
 */
export function drawSequences(params: Batch & { readonly cache_len: number }, stream: Stream): CachedSequence[] {
  const { batched, tokens, cache_len } = params;
  if (!batched) return [{ start: 0, end: tokens, past: cache_len }];
  const sequences = sequencesOf(drawSeqStarts(params, stream));
  const longest = sequences.findLastIndex(({ start, end }) => end > start);
  const pasts = stream.fork('cache_lens');
  return sequences.map(({ start, end }, seq) => {
    if (seq === longest) return { start, end, past: cache_len };
    const isNew = start === end || seq % 4 === 2 || cache_len < 2;
    return { start, end, past: isNew ? 0 : pasts.integer(seq, 1, cache_len - 1) };
  });
}
