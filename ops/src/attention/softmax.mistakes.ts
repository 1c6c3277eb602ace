/** The known faults of the op `softmax`. */
import { type FormulaFault, type FormulaParams, type FormulaTensor, tampered } from '@opdiff/harness/spec';
import { firstForAll, ROWS_PAST_DISPATCH_LIMIT } from '../fault-tools.ts';
import { FINITE_FLOOR, MAXIMUM_MISTAKES, runningMaxima, TILE } from './softmax.faults.ts';
import { scoresOf, weightsOf } from './softmax.formula.ts';
import type { Softmax } from './softmax.ts';

type About = Pick<FormulaFault<Softmax>, 'name' | 'class' | 'looksLike'>;

/** A fault that changes each row of scores in place. */
function withScores(about: About, change: (scores: Float64Array) => unknown): FormulaFault<Softmax> {
  return { ...about, compute: (inputs, { scale }) => weightsOf(tampered(scoresOf(inputs, scale), change), inputs) };
}

/** A fault that changes the mask or the sinks, in a case that has them. */
function withInput(
  name: 'mask' | 'sinks',
  about: About,
  change: (input: FormulaTensor, params: FormulaParams<Softmax>) => FormulaTensor | undefined,
): FormulaFault<Softmax> {
  return {
    ...about,
    compute: (inputs, params) => {
      const input = inputs[name];
      const changed = input && { ...inputs, [name]: change(input, params) };
      return changed && weightsOf(scoresOf(changed, params.scale), changed);
    },
  };
}

const isHidden = (score: number): boolean => score === -Infinity;

export const SOFTMAX_FAULTS: FormulaFault<Softmax>[] = [
  ROWS_PAST_DISPATCH_LIMIT,
  ...MAXIMUM_MISTAKES.map(({ tamper, ...about }) => withScores(about, (row) => row.every(isHidden) || tamper(row))),
  withScores(
    { name: 'masked-first-tile', class: 'softmax', looksLike: 'a first tile that is wholly masked gives −∞ minus −∞' },
    (row) => row.subarray(0, TILE).every(isHidden) && row.fill(Number.NaN),
  ),
  {
    name: 'finite-mask',
    class: 'softmax',
    looksLike: 'a masked element gets a finite score',
    compute: (inputs, { scale }) => {
      const scores = scoresOf(inputs, scale);
      return weightsOf(scores.where(scores.gt(-Infinity), FINITE_FLOOR), inputs);
    },
  },
  {
    name: 'no-rescale',
    class: 'softmax',
    looksLike: 'an online softmax does not rescale its sum when the maximum rises',
    compute: (inputs, { scale }) =>
      tampered(weightsOf(scoresOf(inputs, scale), inputs), (weights) => {
        const maxima = runningMaxima(weights);
        const total = weights.reduce((sum, weight, index) => sum + (weight > 0 ? weight / maxima[index] : 0), 0);
        if (total === 0) return;
        weights.set(weights.map((weight) => weight / (total * maxima[weights.length - 1])));
      }),
  },
  {
    name: 'base-two',
    class: 'formula',
    looksLike: 'exp2 is called without the factor log₂e',
    compute: ({ x, mask, sinks }, { scale }) => {
      const inputs = { x, mask: mask?.mul(Math.LN2), sinks: sinks?.mul(Math.LN2) };
      return weightsOf(scoresOf(inputs, scale * Math.LN2), inputs);
    },
  },
  withScores(
    { name: 'hidden-row-is-nan', class: 'softmax', looksLike: 'a wholly hidden row gives −∞ minus −∞, or 0/0' },
    (row) => row.every(isHidden) && row.fill(Number.NaN),
  ),
  withInput('mask', { name: 'mask-ignored', class: 'formula', looksLike: 'the mask is left out' }, () => undefined),
  withInput(
    'mask',
    { name: 'mask-of-first-row', class: 'strides', looksLike: "every row gets the first row's mask" },
    firstForAll,
  ),
  withInput(
    'mask',
    { name: 'mask-scaled', class: 'formula', looksLike: 'the mask is added before the scale' },
    (mask, { scale }) => mask.mul(scale),
  ),
  withInput(
    'mask',
    { name: 'mask-only-hides', class: 'formula', looksLike: 'the finite values of the mask are not added' },
    (mask) => mask.where(mask.eq(-Infinity), 0),
  ),
  withInput(
    'mask',
    { name: 'low-mask-hides', class: 'softmax', looksLike: 'a mask of −10,000 or less is taken for −∞' },
    (mask) => mask.where(mask.gt(-10_000), -Infinity),
  ),
  withInput('sinks', { name: 'sink-dropped', class: 'sinks', looksLike: 'the sink is left out' }, () => undefined),
  withInput(
    'sinks',
    { name: 'sink-of-first-row', class: 'sinks', looksLike: "every row gets the first row's sink" },
    firstForAll,
  ),
  withInput(
    'sinks',
    { name: 'sink-scaled', class: 'sinks', looksLike: 'the sink is multiplied by the scale' },
    (sinks, { scale }) => sinks.mul(scale),
  ),
  withInput(
    'sinks',
    { name: 'sink-in-every-lane', class: 'sinks', looksLike: `each of ${TILE} lanes adds the sink to its total` },
    (sinks) => sinks.add(Math.log(TILE)),
  ),
];
