import { EXP_OVERFLOW, EXP_UNDERFLOW } from '@opdiff/harness/spec';

/** The commonest tile of keys or columns. */
export const TILE = 32;
/** What kernels with f16 in mind take for −∞. */
export const FINITE_FLOOR = -50_000;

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
    tamper: fatalMaximum((largest) => largest > EXP_OVERFLOW || largest < EXP_UNDERFLOW),
  },
  {
    name: 'maximum-starts-at-zero',
    class: 'softmax',
    looksLike: 'the maximum starts at 0',
    tamper: fatalMaximum((largest) => largest < EXP_UNDERFLOW),
  },
  {
    name: 'maximum-starts-finite',
    class: 'softmax',
    looksLike: 'the maximum starts at a finite number, which the scores are below',
    tamper: fatalMaximum((largest) => largest < FINITE_FLOOR + EXP_UNDERFLOW),
  },
] as const;
