import { type Expected, type Fault, roundTo, roundUp, sum, type Tensor, valuesOf } from '@opdiff/harness/spec';
import type { NormParams, SquaredDivisor } from './normalize.ts';
import { PARTIAL_SUMS, rowsPastDispatchLimit } from './row.faults.ts';

type NormFault<P, I> = Fault<P, I, { readonly y: Expected }>;

/** A fault as the square of what a row is divided by instead. `right` is the op's own rule. */
export interface DivisorMistake<P> extends Omit<NormFault<P, never>, 'outputs'> {
  divisor(squares: Float64Array, total: number, params: P, right: SquaredDivisor): number;
}

const SUM_MISTAKES: readonly DivisorMistake<NormParams>[] = [
  ...PARTIAL_SUMS.map(
    ({ total, ...about }): DivisorMistake<NormParams> => ({
      ...about,
      divisor: (squares, _total, _params, right) => right(total(squares)),
    }),
  ),
  {
    name: 'squares-in-f16',
    class: 'f16 overflow',
    looksLike: 'the squares are summed in f16',
    divisor: (squares, _total, _params, right) =>
      right(squares.reduce((partial, square) => roundTo('f16', partial + roundTo('f16', square)), 0)),
  },
];

/** Of the norms that divide by the root of the mean square. */
export const MEAN_MISTAKES: readonly DivisorMistake<NormParams>[] = [
  {
    name: 'eps-dropped',
    class: 'param ignored',
    looksLike: 'eps is left out',
    divisor: (_, total, { cols }) => total / cols,
  },
  {
    name: 'eps-outside-root',
    class: 'param ignored',
    looksLike: 'eps is added after the root',
    divisor: (_, total, { cols, eps }) => (Math.sqrt(total / cols) + eps) ** 2,
  },
  {
    name: 'eps-before-mean',
    class: 'param ignored',
    looksLike: 'eps is added to the sum instead of the mean',
    divisor: (_, total, { cols, eps }) => (total + eps) / cols,
  },
  {
    name: 'sum-for-mean',
    class: 'formula',
    looksLike: 'the sum of squares is not divided by cols',
    divisor: (_, total, { eps }) => total + eps,
  },
  {
    name: 'mean-over-padding',
    class: 'tails',
    looksLike: 'the sum of squares is divided by cols rounded up to 64',
    divisor: (_, total, { cols, eps }) => total / roundUp(cols, 64) + eps,
  },
];

/** Every norm's output is inversely proportional to its divisor, so a wrong one only rescales each row. */
export function normFaults<P extends NormParams, I extends { readonly x: Tensor }>(
  divisorOf: (params: P) => SquaredDivisor,
  ownMistakes: readonly DivisorMistake<P>[],
): NormFault<P, I>[] {
  const faults = [...ownMistakes, ...SUM_MISTAKES].map(
    ({ divisor, ...about }): NormFault<P, I> => ({
      ...about,
      outputs: ({ inputs, params, reference }) => {
        const right = divisorOf(params);
        const allSquares = valuesOf(inputs.x).map((value) => value * value);
        const { value, radius = new Float64Array(value.length) } = reference().y;
        for (let start = 0; start < value.length; start += params.cols) {
          const squares = allSquares.subarray(start, start + params.cols);
          const total = sum(squares);
          const factor = Math.sqrt(right(total) / divisor(squares, total, params, right));
          for (let i = start; i < start + params.cols; i++) {
            value[i] *= factor;
            radius[i] = factor < Infinity ? radius[i] * factor : 0;
          }
        }
        return { y: { value, radius } };
      },
    }),
  );
  return [...faults, rowsPastDispatchLimit()];
}
