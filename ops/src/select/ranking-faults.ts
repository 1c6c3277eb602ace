/** The mistakes that argmax and top_k share: each ranks by something other than the score. */
import { type Fault, type FaultClass, mapValues, type Tensor } from '@opdiff/harness/spec';
import type { Ties } from './choice.ts';

interface RankingParams {
  readonly cols: number;
  readonly ties: Ties;
}

interface Misranking {
  readonly name: string;
  readonly class: FaultClass;
  readonly looksLike: string;
  rank(score: number, column: number, cols: number): number;
}

/** Below every score of every family, and finite, so that it still ties with itself. */
const OVERLOOKED = -1e30;
/** Below the gap between any two distinct scores around zero in the families. */
const NUDGE = 2 ** -100;

const MISRANKINGS: readonly Misranking[] = [
  {
    name: 'ranked-by-size',
    class: 'selection',
    looksLike: 'scores are compared by their absolute value',
    rank: (score) => Math.abs(score),
  },
  {
    name: 'ranked-by-bits',
    class: 'selection',
    looksLike: 'the bits of the scores are compared as signed integers, which reverses the negative ones',
    rank: (score) => (score < 0 ? 1 / score : score),
  },
  {
    name: 'zeros-ordered',
    class: 'selection',
    looksLike: '+0 beats −0, though they are equal',
    rank: (score) => (Object.is(score, -0) ? -NUDGE : score),
  },
  {
    name: 'first-column-skipped',
    class: 'tails',
    looksLike: 'the first column is never looked at',
    rank: (score, column) => (column === 0 ? OVERLOOKED : score),
  },
  {
    name: 'last-column-skipped',
    class: 'tails',
    looksLike: 'the last column is never looked at',
    rank: (score, column, cols) => (column === cols - 1 ? OVERLOOKED : score),
  },
  {
    name: 'partial-vector-skipped',
    class: 'tails',
    looksLike: 'columns are read four at a time, and those left over are not',
    rank: (score, column, cols) => (column >= cols - (cols % 4) ? OVERLOOKED : score),
  },
  {
    name: 'partial-tile-skipped',
    class: 'tails',
    looksLike: 'the last partial block of 64 columns is left out',
    rank: (score, column, cols) => (column >= cols - (cols % 64) ? OVERLOOKED : score),
  },
  {
    name: 'one-pass-only',
    class: 'tails',
    looksLike: 'only the first 256 columns are looked at, one for each thread',
    rank: (score, column) => (column >= 256 ? OVERLOOKED : score),
  },
];

export function rankingFaults<P extends RankingParams, Inputs extends { readonly x: Tensor }, Outputs>(): Fault<
  P,
  Inputs,
  Outputs
>[] {
  const misrankings = MISRANKINGS.map(
    ({ rank, ...description }): Fault<P, Inputs, Outputs> => ({
      ...description,
      outputs: ({ inputs, params: { cols }, reference }) => {
        const x = mapValues(inputs.x, (score, index) => rank(score, index % cols, cols));
        return reference({ inputs: { ...inputs, x } });
      },
    }),
  );
  const wrongTieWinner: Fault<P, Inputs, Outputs> = {
    name: 'wrong-tie-winner',
    class: 'selection',
    looksLike: 'equal scores are taken from the other end; if that is meant, list it in accepts.ties',
    outputs: ({ params, reference }) => {
      if (params.ties === 'any') return undefined;
      return reference({ params: { ...params, ties: params.ties === 'lowest' ? 'highest' : 'lowest' } });
    },
  };
  // Last, because it also fits every fault that says which of the equal scores wins.
  const unorderedTies: Fault<P, Inputs, Outputs> = {
    name: 'ties-in-no-order',
    class: 'selection',
    looksLike: "equal scores are not settled by their index; if that is meant, declare accepts { ties: ['any'] }",
    outputs: ({ params, reference }) => reference({ params: { ...params, ties: 'any' } }),
  };
  return [wrongTieWinner, ...misrankings, unorderedTies];
}
