/** Mistakes that any product of `w` and `x` can make. */
import type { Expected, Fault, Tensor } from '@opdiff/harness/spec';
import { bounded, isQuant, mapValues, readValues, roundTo, valuesOf } from '@opdiff/harness/spec';
import { unwritten, WORKGROUP_LIMIT } from '../fault-tools.ts';
import { rowOf } from '../rows.ts';
import type { MatrixParams } from './matrix.ts';

type Inputs = { readonly w: Tensor; readonly x: Tensor };
type Outputs = { readonly y: Expected };
export type MatrixFault = Fault<MatrixParams, Inputs, Outputs>;

/** gpu.js ends a loop here unless it is told otherwise. */
const LOOP_LIMIT = 1000;
const Q8_BLOCK = 32;

function columnsDropped(isDropped: (col: number, cols: number) => boolean): MatrixFault['outputs'] {
  return ({ params: { cols }, inputs, reference }) => {
    // Every mistake here drops the first or the last column, if it drops any, or one just past a subgroup.
    if (![0, Math.min(32, cols - 1), cols - 1].some((col) => isDropped(col, cols))) return undefined;
    return reference({ inputs: { x: mapValues(inputs.x, (x, index) => (isDropped(index % cols, cols) ? 0 : x)) } });
  };
}

export function columnTailDropped(tile: number): MatrixFault {
  return {
    name: `column-tail-of-${tile}-dropped`,
    class: 'tails',
    looksLike: `the last partial block of columns is left out (blocks of ${tile})`,
    outputs: columnsDropped((col, cols) => col >= cols - (cols % tile)),
  };
}

export const LAST_COLUMN_DROPPED: MatrixFault = {
  name: 'last-column-dropped',
  class: 'tails',
  looksLike: 'the last column is left out',
  outputs: columnsDropped((col, cols) => col === cols - 1),
};

export const FIRST_COLUMN_DROPPED: MatrixFault = {
  name: 'first-column-dropped',
  class: 'index arithmetic',
  looksLike: 'the first column is left out',
  outputs: columnsDropped((col) => col === 0),
};

export const LOOP_CUT_SHORT: MatrixFault = {
  name: 'loop-cut-short',
  class: 'index arithmetic',
  looksLike: `the loop over columns ends after ${LOOP_LIMIT} rounds`,
  outputs: columnsDropped((col) => col >= LOOP_LIMIT),
};

export const ONE_SUBGROUP_SUMMED: MatrixFault = {
  name: 'one-subgroup-summed',
  class: 'races',
  looksLike: 'of 64 threads that share a row, only the first 32 are summed: the subgroup is smaller than assumed',
  outputs: columnsDropped((col) => col % 64 >= 32),
};

export const WEIGHTS_TRANSPOSED: MatrixFault = {
  name: 'weights-transposed',
  class: 'strides',
  looksLike: 'w is read as [cols, rows]',
  outputs({ params: { rows, cols, w_type }, inputs, reference }) {
    if (isQuant(w_type)) return undefined;
    const values = valuesOf(inputs.w);
    const w = mapValues(inputs.w, (_, index) => {
      const inMatrix = index % (rows * cols);
      return values[index - inMatrix + (index % cols) * rows + Math.floor(inMatrix / cols)];
    });
    return reference({ inputs: { w } });
  },
};

export const ROWS_PAST_LIMIT: MatrixFault = {
  name: 'rows-past-the-dispatch-limit',
  class: 'index arithmetic',
  looksLike: `rows from ${WORKGROUP_LIMIT} on are never written: one dispatch has no more workgroups`,
  outputs: (context) => {
    const { rows } = context.params;
    return rows > WORKGROUP_LIMIT ? unwritten(context, 'y', (index) => index % rows >= WORKGROUP_LIMIT) : undefined;
  },
};

export const ACTIVATIONS_QUANTIZED: MatrixFault = {
  name: 'activations-quantized',
  class: 'precision',
  looksLike: 'the activations are quantized to 8 bits, in blocks of 32',
  outputs({ params: { cols }, inputs, reference }) {
    const values = valuesOf(inputs.x);
    let step = 0;
    const x = mapValues(inputs.x, (value, index) => {
      const col = index % cols;
      if (col % Q8_BLOCK === 0) {
        step = Math.max(...values.subarray(index, index + Math.min(Q8_BLOCK, cols - col)).map(Math.abs)) / 127;
      }
      return step === 0 ? 0 : Math.round(value / step) * roundTo('f16', step);
    });
    return reference({ inputs: { x } });
  },
};

/** For an op with one matrix. */
export const SUMMED_IN_F16: MatrixFault = {
  name: 'summed-in-f16',
  class: 'f16 overflow',
  looksLike: 'the running sum is kept in f16',
  outputs({ params: { rows, cols }, inputs }) {
    const x = valuesOf(inputs.x);
    const y = bounded((x.length / cols) * rows);
    const weights = new Float64Array(cols);
    for (let row = 0; row < rows; row++) {
      readValues(inputs.w, row * cols, weights);
      for (let t = 0; t * cols < x.length; t++) {
        y.value[t * rows + row] = rowOf(x, t, cols).reduce(
          (sum, value, c) => roundTo('f16', sum + value * weights[c]),
          0,
        );
      }
    }
    return { y };
  },
};
