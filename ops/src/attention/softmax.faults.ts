import { type FaultOf, mapValues, valuesOf } from '@opdiff/harness/spec';
import { PARTIAL_SUMS, rowsPastDispatchLimit } from '../normalize/row.faults.ts';
import type { Operands, Params } from './softmax.ts';

type SoftmaxFault = FaultOf<Params, Operands>;

/** The commonest tile of keys or columns. */
export const TILE = 32;
/** What kernels with f16 in mind take for −∞. */
export const FINITE_FLOOR = -50_000;
/** The exponential is ∞ in f32 above ln 2¹²⁸, and 0 below ln 2⁻¹⁵⁰. */
const OVERFLOW = 128 * Math.LN2;
const UNDERFLOW = -150 * Math.LN2;

export function runningMaxima(scores: Float64Array): Float64Array {
  let largest = -Infinity;
  return scores.map((score) => {
    largest = Math.max(largest, score);
    return largest;
  });
}

/** The scores become NaN, as ∞/∞ or 0/0 makes them, where their maximum `isFatal`. */
function fatalMaximum(isFatal: (largest: number) => boolean): (scores: Float64Array) => void {
  return (scores) => {
    if (isFatal(scores.reduce((a, b) => Math.max(a, b)))) scores.fill(Number.NaN);
  };
}

/** Mistakes in taking off the maximum, as changes to one row of scores. Attention makes them too. */
export const MAXIMUM_MISTAKES = [
  {
    name: 'maximum-not-taken-off',
    class: 'exponential overflow',
    looksLike: 'the maximum is not taken off before the exponential',
    tamper: fatalMaximum((largest) => largest > OVERFLOW || largest < UNDERFLOW),
  },
  {
    name: 'maximum-starts-at-zero',
    class: 'softmax',
    looksLike: 'the maximum starts at 0',
    tamper: fatalMaximum((largest) => largest < UNDERFLOW),
  },
  {
    name: 'maximum-starts-finite',
    class: 'softmax',
    looksLike: 'the maximum starts at a finite number, which the scores are below',
    tamper: fatalMaximum((largest) => largest < FINITE_FLOOR + UNDERFLOW),
  },
] as const;

/** The softmax of scores that `tamper` has changed, a row at a time. */
function onScores(tamper: (scores: Float64Array) => void): SoftmaxFault['outputs'] {
  return ({ inputs, params: { cols, scale }, reference }) => {
    const x = mapValues(inputs.x, (value) => scale * value);
    for (let start = 0; start < x.data.length; start += cols) tamper(valuesOf(x).subarray(start, start + cols));
    return reference({ inputs: { x }, params: { scale: 1 } });
  };
}

/** Each row divided by what a wrong `total` makes of its true weights, where the right one makes 1. */
function withTotal(total: (weights: Float64Array) => number): SoftmaxFault['outputs'] {
  return ({ params: { cols }, reference }) => {
    const { value, radius = new Float64Array(value.length) } = reference().y;
    for (let start = 0; start < value.length; start += cols) {
      const wrongTotal = total(value.subarray(start, start + cols));
      for (let i = start; i < start + cols; i++) {
        value[i] /= wrongTotal;
        radius[i] = wrongTotal > 0 ? radius[i] / wrongTotal : 0;
      }
    }
    return { y: { value, radius } };
  };
}

export const SOFTMAX_FAULTS: SoftmaxFault[] = [
  ...MAXIMUM_MISTAKES.map(({ tamper, ...about }) => ({ ...about, outputs: onScores(tamper) })),
  ...PARTIAL_SUMS.map(({ total, ...about }) => ({ ...about, outputs: withTotal(total) })),
  {
    name: 'masked-first-tile',
    class: 'softmax',
    looksLike: 'a first tile that is wholly masked gives −∞ minus −∞',
    outputs: onScores((scores) => {
      if (scores.subarray(0, TILE).every((score) => score === -Infinity)) scores.fill(Number.NaN);
    }),
  },
  {
    name: 'finite-mask',
    class: 'softmax',
    looksLike: 'a masked element gets a finite score',
    outputs: onScores((scores) => scores.set(scores.map((score) => (score === -Infinity ? FINITE_FLOOR : score)))),
  },
  {
    name: 'no-rescale',
    class: 'softmax',
    looksLike: 'an online softmax does not rescale its sum when the maximum rises',
    outputs: withTotal((weights) => {
      const maxima = runningMaxima(weights);
      const total = weights.reduce((sum, weight, index) => sum + (weight > 0 ? weight / maxima[index] : 0), 0);
      return total * maxima[weights.length - 1];
    }),
  },
  {
    name: 'base-two',
    class: 'formula',
    looksLike: 'exp2 is called without the factor log₂e',
    outputs: ({ params, reference }) => reference({ params: { scale: params.scale * Math.LN2 } }),
  },
  rowsPastDispatchLimit(),
];
