/** Mistakes with a product's bias, and with the layouts of its operands. */
import { type Tensor, valuesOf } from '@opdiff/harness/spec';
import { gathered, withChanged } from '../fault-tools.ts';
import type { MatrixFault } from './matrix-faults.ts';

const COLUMN_TILE = 64;
const ROW_TILE = 32;

/** How many times the kernel has added the bias, judged by the output where the bias is largest. */
function timesAdded(got: Tensor, right: Float64Array, unbiased: Float64Array): number {
  const biasAt = (index: number): number => right[index] - unbiased[index];
  const at = right.reduce((best, _, index) => (Math.abs(biasAt(index)) > Math.abs(biasAt(best)) ? index : best), 0);
  return Math.round((valuesOf(got)[at] - unbiased[at]) / biasAt(at));
}

const withoutBias: MatrixFault['outputs'] = withChanged('bias', () => 0);

export const BIAS_FAULTS: readonly MatrixFault[] = [
  { name: 'bias-lost', class: 'formula', looksLike: 'the bias is left out', outputs: withoutBias },
  {
    name: 'bias-added-for-each-part',
    class: 'formula',
    looksLike: 'the bias is added several times: once for each split or tile of the columns, or by each thread',
    outputs(context) {
      const { got, params, reference } = context;
      const unbiased = withoutBias(context);
      if (unbiased === undefined) return undefined;
      const times = got
        ? timesAdded(got.y, reference().y.value, unbiased.y.value)
        : Math.ceil(params.cols / COLUMN_TILE);
      const repeated: MatrixFault['outputs'] = withChanged('bias', (bias) => bias * times);
      return times > 1 && times <= Math.max(params.cols, 1024) ? repeated(context) : undefined;
    },
  },
  {
    name: 'bias-of-the-first-tile',
    class: 'index arithmetic',
    looksLike: `the bias is indexed by a row's place in its tile of ${ROW_TILE}`,
    outputs: ({ inputs: { bias }, params: { rows }, reference }) =>
      bias && reference({ inputs: { bias: gathered(bias, (i) => i - (i % rows) + ((i % rows) % ROW_TILE)) } }),
  },
];

export const LAYOUT_FAULTS: readonly MatrixFault[] = [
  ...BIAS_FAULTS,
  {
    name: 'w-transposed-ignored',
    class: 'strides',
    looksLike: 'w is read as [rows, cols], although it is stored transposed',
    outputs({ inputs: { w }, params: { rows, cols, w_transposed }, reference }) {
      const shape = [...w.shape.slice(0, -2), rows, cols];
      return w_transposed ? reference({ inputs: { w: { ...w, shape } }, params: { w_transposed: false } }) : undefined;
    },
  },
];

export const X_TRANSPOSED_IGNORED: MatrixFault = {
  name: 'x-transposed-ignored',
  class: 'strides',
  looksLike: 'x is read with cols as its last axis, although it is stored transposed',
  outputs({ inputs: { x }, params: { tokens = 1, cols, x_transposed, group_major }, reference }) {
    const slots = x.shape.slice(0, -2);
    const shape = group_major ? [...slots, tokens, cols] : [tokens, ...slots, cols];
    return x_transposed ? reference({ inputs: { x: { ...x, shape } }, params: { x_transposed: false } }) : undefined;
  },
};
