import { Stream } from '@opdiff/harness/spec';
import { describe, expect, it } from 'vitest';
import { type Batch, drawSeqStarts, SEQUENCE_PARAMS, sequencesOf } from './sequences.ts';

function lengthsOf(tokens: number, seqs: number, split: Batch['split'], seed = 0): number[] {
  const starts = drawSeqStarts({ tokens, seqs, split }, new Stream(String(seed)));
  return sequencesOf(starts).map(({ start, end }) => end - start);
}

const total = (lengths: readonly number[]): number => lengths.reduce((a, b) => a + b);

describe('the sequences of a case', () => {
  it('follow their split', () => {
    expect(lengthsOf(20, 3, 'ragged')).toEqual([1, 17, 2]);
    expect(lengthsOf(8, 3, 'decodes')).toEqual([1, 1, 1]);
    expect(lengthsOf(9, 2, 'decodes_first')).toEqual([1, 7]);
    expect(lengthsOf(12, 7, 'empties').map(Math.sign)).toEqual([0, 1, 0, 0, 1, 1, 0]);
    expect(total(lengthsOf(12, 7, 'empties'))).toBe(8);
  });

  it('give the last sequences a token first', () => {
    expect(lengthsOf(2, 5, 'ragged')).toEqual([0, 0, 0, 1, 1]);
  });

  it.each(SEQUENCE_PARAMS.split.values)('have from one token to all of them, when split as %s', (split) => {
    for (let seed = 0; seed < 200; seed++) {
      const tokens = 1 + (seed % 23);
      const lengths = lengthsOf(tokens, 1 + (seed % 9), split, seed);
      expect(Math.min(...lengths) >= 0 && total(lengths) >= 1 && total(lengths) <= tokens, `${lengths}`).toBe(true);
    }
  });
});
