import type { FormulaFault, FormulaTensor } from '@opdiff/harness/spec';
import { arange, safeSoftmax, tampered } from '@opdiff/harness/spec';
import { firstForAll, readAxesSwapped } from '../fault-tools.ts';
import { asOutput, merged, scoresOf, weighted } from './merge.formula.ts';
import type { MergeAttention } from './merge.ts';
import { FINITE_FLOOR, MAXIMUM_MISTAKES, TILE } from './softmax.faults.ts';

type MergeFault = FormulaFault<MergeAttention>;
type About = Pick<MergeFault, 'name' | 'class' | 'looksLike'>;

const isEmpty = (score: number): boolean => score === -Infinity;

function withScores(about: About, change: (scores: FormulaTensor) => FormulaTensor): MergeFault {
  return { ...about, compute: (inputs, params) => merged(inputs, params, change(scoresOf(inputs, params))) };
}

/** The log-sum-exp is right. */
function withWeights(about: About, weightsOf: (scores: FormulaTensor) => FormulaTensor): MergeFault {
  return { ...about, compute: (inputs, params) => ({ y: weighted(weightsOf(scoresOf(inputs, params)), inputs) }) };
}

/** The values are right. */
function withLse(about: About, lseOf: (scores: FormulaTensor) => FormulaTensor): MergeFault {
  return {
    ...about,
    compute: (inputs, params) => {
      const lse = asOutput(lseOf(scoresOf(inputs, params)), params);
      return lse && { ...merged(inputs, params), lse };
    },
  };
}

/** Only the parts before `end` count. */
function upTo(scores: FormulaTensor, end: number): FormulaTensor {
  return scores.where(arange(scores.shape[2]).lt(end), -Infinity);
}

export const MERGE_FAULTS: MergeFault[] = [
  ...MAXIMUM_MISTAKES.map(({ tamper, ...about }) =>
    withScores(about, (scores) => tampered(scores, (row) => row.every(isEmpty) || tamper(row))),
  ),
  withScores(
    { name: 'all-empty-is-nan', class: 'softmax', looksLike: 'a head whose parts are all empty gives −∞ minus −∞' },
    (scores) => tampered(scores, (row) => row.every(isEmpty) && row.fill(Number.NaN)),
  ),
  withScores(
    { name: 'empty-start-is-nan', class: 'softmax', looksLike: 'two empty parts at the start give −∞ minus −∞' },
    (scores) => tampered(scores, (row) => isEmpty(row[0]) && isEmpty(row[1]) && row.fill(Number.NaN)),
  ),
  withScores({ name: 'finite-mask', class: 'softmax', looksLike: 'an empty part gets a finite score' }, (scores) =>
    scores.where(scores.gt(-Infinity), FINITE_FLOOR),
  ),
  withScores({ name: 'last-part-dropped', class: 'tails', looksLike: 'the last part is left out' }, (scores) =>
    upTo(scores, Math.max(1, scores.shape[2] - 1)),
  ),
  withScores(
    { name: 'parts-of-one-subgroup', class: 'tails', looksLike: `only the first ${TILE} parts count` },
    (scores) => upTo(scores, TILE),
  ),
  withScores(
    { name: 'lse-of-first-token', class: 'strides', looksLike: "every token gets the first token's part_lse" },
    firstForAll,
  ),
  withScores(
    { name: 'lse-by-head', class: 'strides', looksLike: 'part_lse is read as [parts, heads, tokens]' },
    readAxesSwapped,
  ),
  withWeights(
    { name: 'empty-part-times-zero', class: 'unused slots', looksLike: "an empty part's values are multiplied by 0" },
    (scores) => safeSoftmax(scores).mul(1),
  ),
  withWeights({ name: 'parts-averaged', class: 'formula', looksLike: 'the parts count equally' }, (scores) =>
    safeSoftmax(scores.where(scores.eq(-Infinity), 0)),
  ),
  withLse({ name: 'lse-is-maximum', class: 'formula', looksLike: 'lse is the largest part_lse' }, (scores) =>
    scores.amax(-1),
  ),
  withLse({ name: 'empty-lse-finite', class: 'softmax', looksLike: 'lse is 0 where all parts are empty' }, (scores) =>
    tampered(scores.logsumexp(-1), (row) => row.set(row.map((lse) => (isEmpty(lse) ? 0 : lse)))),
  ),
  {
    name: 'not-divided',
    class: 'formula',
    looksLike: 'y is not divided by the total of the weights',
    compute: (inputs, params) => {
      const largestWeights = safeSoftmax(scoresOf(inputs, params)).amax(-1, true);
      return { y: merged(inputs, params).y.div(largestWeights.where(largestWeights.gt(0), 1)) };
    },
  },
  {
    name: 'other-base',
    class: 'param ignored',
    looksLike: 'natural logarithms and those to base 2 are mixed up',
    compute: (inputs, params) => merged(inputs, { ...params, lse_base: params.lse_base === 'e' ? 'two' : 'e' }),
  },
];
