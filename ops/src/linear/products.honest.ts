/** The ops that read a weight matrix, each in several kinds of arithmetic. */

import { f32 } from '@opdiff/harness/simulate/arithmetic';
import { type HonestVariant, type Tensor, type VariantOf, valuesOf } from '@opdiff/harness/spec';
import { DOTS, decoded, f16, type HonestDot, rowReader, times } from './dots.honest.ts';
import type * as Embedding from './embedding.ts';
import type * as Expert from './expert-matmul.ts';
import type * as Grouped from './grouped-matmul.ts';
import type { MatrixParams } from './matrix.ts';

type Factors = { readonly w: Tensor; readonly x: Tensor };

/** For each of `slots` rows of the output, the matrix and the row of x that it takes. A matrix below 0 is none. */
interface Wiring {
  readonly slots: number;
  matrixOf(slot: number): number;
  inputOf(slot: number): number;
}

function multiply(
  dot: HonestDot['dot'],
  inputs: Factors,
  { rows, cols }: MatrixParams,
  wiring: Wiring,
): { y: Float64Array } {
  const readRow = rowReader(inputs.w);
  const values = valuesOf(inputs.x);
  const y = new Float64Array(wiring.slots * rows);
  for (let slot = 0; slot < wiring.slots; slot++) {
    const matrix = wiring.matrixOf(slot);
    if (matrix < 0) continue;
    const start = wiring.inputOf(slot) * cols;
    const x = times(cols, (col) => values[start + col]);
    for (let row = 0; row < rows; row++) y[slot * rows + row] = dot(readRow(matrix * rows + row), x);
  }
  return { y };
}

/** Serves matvec, which is a matmul of one token, as well. */
function matmulWith({ name, precision, dot }: HonestDot): HonestVariant<MatrixParams, Factors, { y: Float64Array }> {
  return {
    name,
    precision,
    compute: (inputs, params) =>
      multiply(dot, inputs, params, {
        slots: inputs.x.data.length / params.cols,
        matrixOf: () => 0,
        inputOf: (t) => t,
      }),
  };
}

function groupedWith({ name, precision, dot }: HonestDot): VariantOf<Grouped.Params, Grouped.Operands> {
  return {
    name,
    precision,
    compute: (inputs, params) =>
      multiply(dot, inputs, params, {
        slots: params.tokens * params.groups,
        matrixOf: (slot) => slot % params.groups,
        inputOf: (slot) => slot,
      }),
  };
}

function expertsWith({ name, precision, dot }: HonestDot): VariantOf<Expert.Params, Expert.Operands> {
  return {
    name,
    precision,
    compute: (inputs, params) =>
      multiply(dot, inputs, params, {
        slots: params.tokens * params.picks,
        matrixOf: (slot) => inputs.ids.data[slot],
        inputOf: (slot) => (params.shared_input ? Math.floor(slot / params.picks) : slot),
      }),
  };
}

function lookUp(round: (value: number) => number): VariantOf<Embedding.Params, Embedding.Operands>['compute'] {
  return ({ w, ids }) => {
    const readRow = rowReader(w);
    return { y: Array.from(ids.data).flatMap((id) => decoded(readRow(id), round)) };
  };
}

export const matvecVariants = Object.values(DOTS).map(matmulWith);
export const matmulVariants = [DOTS.fusedBackwards, DOTS.tensorCore, DOTS.allF16, DOTS.q8].map(matmulWith);
export const groupedVariants = [DOTS.groupByGroup, DOTS.bf16Operands].map(groupedWith);
export const expertVariants = [DOTS.offsetsApart, DOTS.q8Long].map(expertsWith);
export const embeddingVariants: VariantOf<Embedding.Params, Embedding.Operands>[] = [
  { name: 'offset-added-last', compute: lookUp(f32) },
  { name: 'decoded-in-f16', precision: { operands: 'f16' }, compute: lookUp(f16) },
];
