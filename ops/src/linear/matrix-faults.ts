/** Mistakes that any product of `w` and `x` can make. */
import { q8BlocksOf } from '@opdiff/harness/bounds/q8';
import type { Expected, Fault, Tensor } from '@opdiff/harness/spec';
import { bounded, isQuant, mapValues, readValues, roundTo, valuesOf } from '@opdiff/harness/spec';
import { transposed, unwritten, WORKGROUP_LIMIT } from '../fault-tools.ts';
import { rowOf } from '../rows.ts';
import { type Factors, PLAIN_LAYOUT, type ProductParams, plainTensors } from './product-layout.ts';

type Outputs = { readonly y: Expected };
export type MatrixFault = Fault<ProductParams, Factors<Tensor>, Outputs>;

/** It needs no more of an op than this. */
type ColumnFault = Fault<Pick<ProductParams, 'tokens' | 'cols' | 'x_transposed'>, Factors<Tensor>, Outputs>;

/** gpu.js ends a loop here unless it is told otherwise. */
const LOOP_LIMIT = 1000;
const Q8_BLOCK = 32;

export function columnsDropped(isDropped: (col: number, cols: number) => boolean): ColumnFault['outputs'] {
  return ({ params: { tokens = 1, cols, x_transposed }, inputs, reference }) => {
    // Every mistake here drops the first or the last column, if it drops any, or one just past a subgroup.
    if (![0, Math.min(32, cols - 1), cols - 1].some((col) => isDropped(col, cols))) return undefined;
    const colAt = (index: number): number => (x_transposed ? Math.floor(index / tokens) : index) % cols;
    return reference({ inputs: { x: mapValues(inputs.x, (x, index) => (isDropped(colAt(index), cols) ? 0 : x)) } });
  };
}

export function columnTailDropped(tile: number): ColumnFault {
  return {
    name: `column-tail-of-${tile}-dropped`,
    class: 'tails',
    looksLike: `the last partial block of columns is left out (blocks of ${tile})`,
    outputs: columnsDropped((col, cols) => col >= cols - (cols % tile)),
  };
}

export const LAST_COLUMN_DROPPED: ColumnFault = {
  name: 'last-column-dropped',
  class: 'tails',
  looksLike: 'the last column is left out',
  outputs: columnsDropped((col, cols) => col === cols - 1),
};

export const LOOP_CUT_SHORT: MatrixFault = {
  name: 'loop-cut-short',
  class: 'index arithmetic',
  looksLike: `the loop over columns ends after ${LOOP_LIMIT} rounds`,
  outputs: columnsDropped((col) => col >= LOOP_LIMIT),
};

export const WEIGHTS_TRANSPOSED: MatrixFault = {
  name: 'weights-transposed',
  class: 'strides',
  looksLike: 'w is read as [cols, rows]',
  outputs({ params: { rows, cols, w_type, w_transposed }, inputs: { w }, reference }) {
    if (isQuant(w_type) || w_transposed) return undefined;
    return reference({ inputs: { w: { ...w, dtype: 'f64', data: transposed(valuesOf(w), cols, rows) } } });
  },
};

/** Of an op with one matrix. */
export const ONE_MATRIX_FAULTS: readonly MatrixFault[] = [
  WEIGHTS_TRANSPOSED,
  {
    name: 'rows-past-the-dispatch-limit',
    class: 'index arithmetic',
    looksLike: `rows from ${WORKGROUP_LIMIT} on are never written: one dispatch has no more workgroups`,
    outputs: unwritten('y', (index, { rows }) => index % rows >= WORKGROUP_LIMIT),
  },
  {
    name: 'summed-in-f16',
    class: 'f16 overflow',
    looksLike: 'the running sum is kept in f16',
    outputs({ params, inputs: stored }) {
      const { rows, cols } = params;
      const inputs = plainTensors(stored, params);
      const x = valuesOf(inputs.x);
      const y = bounded((x.length / cols) * rows);
      const weights = new Float64Array(cols);
      const addTerm = (sum: number, value: number, col: number): number => roundTo('f16', sum + value * weights[col]);
      for (let row = 0; row < rows; row++) {
        readValues(inputs.w, row * cols, weights);
        for (let t = 0; t * cols < x.length; t++) y.value[t * rows + row] = rowOf(x, t, cols).reduce(addTerm, 0);
      }
      const bias = inputs.bias && valuesOf(inputs.bias);
      return { y: bias ? { ...y, value: y.value.map((sum, index) => sum + bias[index % rows]) } : y };
    },
  },
  {
    name: 'activations-quantized',
    class: 'precision',
    looksLike: `the activations are quantized to 8 bits, in blocks of ${Q8_BLOCK}`,
    outputs({ params, inputs, reference }) {
      const { cols } = params;
      const { w, x } = plainTensors(inputs, params);
      const data = valuesOf(x).slice();
      for (const [start, end, step] of q8BlocksOf(data, cols, Q8_BLOCK)) {
        for (let i = start; i < end; i++) data[i] = step === 0 ? 0 : Math.round(data[i] / step) * roundTo('f16', step);
      }
      return reference({ inputs: { w, x: { ...x, dtype: 'f64', data } }, params: PLAIN_LAYOUT });
    },
  },
];
