/** The ops that read a weight matrix, each in several kinds of arithmetic. */
import { f32 } from '@opdiff/harness/simulate/arithmetic';
import type { SomeVariant } from '@opdiff/harness/simulate/mutant';
import { type VariantOf, valuesOf } from '@opdiff/harness/spec';
import { DOTS, decoded, f16, type HonestDot, rowReader, times } from './dots.honest.ts';
import type * as Embedding from './embedding.ts';

/** Each row of y takes the matrix of its id, or else of its group, which may be the only one. */
function productWith({ name, precision, dot }: HonestDot): SomeVariant {
  return {
    name,
    precision,
    compute({ w, x, ids }, { groups = 1 }) {
      const [rows, cols] = w.shape.slice(-2);
      const [readRow, values] = [rowReader(w), valuesOf(x)];
      const vectors = values.length / cols;
      const slots = ids?.data.length ?? vectors;
      const y = new Float64Array(slots * rows);
      for (let slot = 0; slot < slots; slot++) {
        const matrix = ids?.data[slot] ?? slot % Number(groups);
        if (matrix < 0) continue;
        const start = Math.floor((slot * vectors) / slots) * cols;
        const vector = times(cols, (col) => values[start + col]);
        for (let row = 0; row < rows; row++) y[slot * rows + row] = dot(readRow(matrix * rows + row), vector);
      }
      return { y };
    },
  };
}

function lookUp(round: (value: number) => number): VariantOf<Embedding.Params, Embedding.Operands>['compute'] {
  return ({ w, ids }) => {
    const readRow = rowReader(w);
    return { y: Array.from(ids.data).flatMap((id) => decoded(readRow(id), round)) };
  };
}

export const matvecVariants = Object.values(DOTS).map(productWith);
export const matmulVariants = [DOTS.fusedBackwards, DOTS.tensorCore, DOTS.allF16, DOTS.q8].map(productWith);
export const groupedVariants = [DOTS.groupByGroup, DOTS.bf16Operands].map(productWith);
export const expertVariants = [DOTS.offsetsApart, DOTS.q8Long].map(productWith);
export const embeddingVariants: VariantOf<Embedding.Params, Embedding.Operands>[] = [
  { name: 'offset-added-last', compute: lookUp(f32) },
  { name: 'decoded-in-f16', precision: { operands: 'f16' }, compute: lookUp(f16) },
];
