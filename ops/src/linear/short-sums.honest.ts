/** The ops that add up a few products for each element. */

import { f32, fma, inOrder } from '@opdiff/harness/simulate/arithmetic';
import { type Precision, type VariantOf, valuesOf } from '@opdiff/harness/spec';
import { f16, times } from './dots.honest.ts';
import type * as HyperMix from './hyper-mix.ts';
import type * as ShortConv from './short-conv.ts';
import type * as WeightedSum from './weighted-sum.ts';

type Pair = readonly [number, number];

interface PairSum {
  readonly name: string;
  readonly precision?: Partial<Precision>;
  sum(pairs: readonly Pair[]): number;
}

const PAIR_SUMS: readonly PairSum[] = [
  { name: 'in-order', sum: (pairs) => inOrder(pairs.map(([a, b]) => f32(a * b))) },
  { name: 'fma-backwards', sum: (pairs) => pairs.reduceRight((total, [a, b]) => fma(a, b, total), 0) },
  {
    name: 'all-f16',
    precision: { operands: 'f16', accumulate: 'f16' },
    sum: (pairs) =>
      inOrder(
        pairs.map(([a, b]) => f16(f16(a) * f16(b))),
        f16,
      ),
  },
];

export const weightedSumVariants = PAIR_SUMS.map(
  ({ name, precision, sum }): VariantOf<WeightedSum.Params, WeightedSum.Operands> => ({
    name,
    precision,
    compute(inputs, { tokens, terms, cols }) {
      const [x, weights] = [inputs.x, inputs.weights].map(valuesOf);
      const y = times(tokens * cols, (index) => {
        const first = Math.floor(index / cols) * terms;
        return sum(times(terms, (k) => [weights[first + k], x[(first + k) * cols + (index % cols)]]));
      });
      return { y };
    },
  }),
);

export const hyperMixVariants = PAIR_SUMS.map(
  ({ name, precision, sum }): VariantOf<HyperMix.Params, HyperMix.Operands> => ({
    name,
    precision,
    compute(inputs, { tokens, streams, cols }) {
      const [x, branch, post, mix] = [inputs.x, inputs.branch, inputs.post, inputs.mix].map(valuesOf);
      const y = times(tokens * streams * cols, (index) => {
        const col = index % cols;
        const row = Math.floor(index / cols);
        const to = row % streams;
        const mixed = times(streams, (i): Pair => [mix[(row - to + i) * streams + to], x[(row - to + i) * cols + col]]);
        return sum([[post[row], branch[Math.floor(row / streams) * cols + col]], ...mixed]);
      });
      return { y };
    },
  }),
);

export const shortConvVariants = PAIR_SUMS.map(
  ({ name, precision, sum }): VariantOf<ShortConv.Params, ShortConv.Operands> => ({
    name,
    precision,
    /** A token at a time, shifting the state after each. */
    compute(inputs, { tokens, channels, width }) {
      const [x, weight] = [inputs.x, inputs.weight].map(valuesOf);
      const state = valuesOf(inputs.state).slice();
      const y = new Float64Array(x.length);
      for (let t = 0; t < tokens; t++) {
        const row = x.subarray(t * channels, (t + 1) * channels);
        const tapsOf = (c: number): Pair[] =>
          times(width, (k) => [weight[c * width + k], state[k * channels + c] ?? row[c]]);
        y.set(
          times(channels, (c) => sum(tapsOf(c))),
          t * channels,
        );
        state.copyWithin(0, channels).set(row, state.length - channels);
      }
      return { y, state };
    },
  }),
);
