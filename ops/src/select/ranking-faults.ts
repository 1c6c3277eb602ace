/** The mistakes that argmax and top_k share: each ranks by something other than the score. */

import type { Fault, Tensor } from '@opdiff/harness/spec';
import { withChanged } from '../fault-tools.ts';
import type { Ties } from './choice.ts';

interface RankingParams {
  readonly cols: number;
  readonly ties: Ties;
}

/** Below the gap between any two distinct scores around zero in the families. */
const NUDGE = 2 ** -100;

type RankingFault<Outputs> = Fault<RankingParams, { readonly x: Tensor }, Outputs>;

function overlooking<Outputs>(isMissed: (column: number, cols: number) => boolean): RankingFault<Outputs>['outputs'] {
  return withChanged('x', (score, index, { cols }) => (isMissed(index % cols, cols) ? -Infinity : score));
}

export function rankingFaults<Outputs>(): RankingFault<Outputs>[] {
  return [
    {
      name: 'wrong-tie-winner',
      class: 'selection',
      looksLike: 'equal scores are taken from the other end; if that is meant, list it in accepts.ties',
      outputs: ({ params: { ties }, reference }) =>
        ties === 'any' ? undefined : reference({ params: { ties: ties === 'lowest' ? 'highest' : 'lowest' } }),
    },
    {
      name: 'ranked-by-size',
      class: 'selection',
      looksLike: 'scores are compared by their absolute value',
      outputs: withChanged('x', Math.abs),
    },
    {
      name: 'ranked-by-bits',
      class: 'selection',
      looksLike: 'the bits of the scores are compared as signed integers, which reverses the negative ones',
      outputs: withChanged('x', (score) => (score < 0 ? 1 / score : score)),
    },
    {
      name: 'zeros-ordered',
      class: 'selection',
      looksLike: '+0 beats −0, though they are equal',
      outputs: withChanged('x', (score) => (Object.is(score, -0) ? -NUDGE : score)),
    },
    {
      name: 'first-column-skipped',
      class: 'tails',
      looksLike: 'the first column is never looked at',
      outputs: overlooking((column) => column === 0),
    },
    {
      name: 'last-column-skipped',
      class: 'tails',
      looksLike: 'the last column is never looked at',
      outputs: overlooking((column, cols) => column === cols - 1),
    },
    {
      name: 'partial-vector-skipped',
      class: 'tails',
      looksLike: 'columns are read four at a time, and those left over are not',
      outputs: overlooking((column, cols) => column >= cols - (cols % 4)),
    },
    {
      name: 'partial-tile-skipped',
      class: 'tails',
      looksLike: 'the last partial block of 64 columns is left out',
      outputs: overlooking((column, cols) => column >= cols - (cols % 64)),
    },
    {
      name: 'one-pass-only',
      class: 'tails',
      looksLike: 'only the first 256 columns are looked at, one for each thread',
      outputs: overlooking((column) => column >= 256),
    },
    {
      name: 'columns-past-65535',
      class: 'tails',
      looksLike: 'columns from 65,536 on are never looked at',
      outputs: overlooking((column) => column > 65_535),
    },
    {
      name: 'lowest-score-finite',
      class: 'selection',
      looksLike: 'a huge finite number such as −10³⁰ stands for −∞, and scores can be below it',
      outputs: withChanged('x', (score) => Math.max(score, -1e30)),
    },
    // Last, because it also fits every fault that says which of the equal scores wins.
    {
      name: 'ties-in-no-order',
      class: 'selection',
      looksLike: "equal scores are not settled by their index; if that is meant, declare accepts { ties: ['any'] }",
      outputs: ({ reference }) => reference({ params: { ties: 'any' } }),
    },
  ];
}
