/** Layer norms that find the variance in one pass, by Welford's update. */
import { MACHINES, type Machine, on } from '@opdiff/harness/simulate/machines';
import { type VariantFor, valuesOf } from '@opdiff/harness/spec';
import { rowOf, stackRows } from '../rows.ts';
import type { LayerNorm } from './layer-norm.ts';

interface Moments {
  readonly count: number;
  readonly mean: number;
  /** Σ (x − mean)² */
  readonly squares: number;
}

function withElement({ count, mean, squares }: Moments, x: number, { round, divide }: Machine): Moments {
  const distance = round(x - mean);
  const moved = round(mean + divide(distance, count + 1));
  return { count: count + 1, mean: moved, squares: round(squares + round(distance * round(x - moved))) };
}

/** Chan's rule for the moments of two parts together. */
function joined(a: Moments, b: Moments, { round, divide }: Machine): Moments {
  const count = a.count + b.count;
  const [distance, share] = [round(b.mean - a.mean), divide(b.count, count)];
  const between = round(round(round(distance * distance) * a.count) * share);
  return {
    count,
    mean: round(a.mean + round(distance * share)),
    squares: round(round(a.squares + b.squares) + between),
  };
}

function momentsOf(row: Float64Array, lanes: number, machine: Machine): Moments {
  const parts = Array.from(row.subarray(0, lanes), (mean): Moments => ({ count: 1, mean, squares: 0 }));
  for (let col = lanes; col < row.length; col++)
    parts[col % lanes] = withElement(parts[col % lanes], row[col], machine);
  return parts.reduce((a, b) => joined(a, b, machine));
}

/** The result is x·factor + shift, as where a kernel folds the mean into the bias. */
function welford(lanes: number, machine: Machine): VariantFor<LayerNorm> {
  const { round, load, divide, inverseSqrt } = machine;
  return {
    ...on(`welford-in-${lanes}`, machine),
    compute: (inputs, { rows, cols, eps }) => {
      const [x, weight, bias] = [inputs.x, inputs.weight, inputs.bias].map(
        (input) => input && valuesOf(input).map(load),
      );
      const y = stackRows(rows, cols, (index) => {
        const row = rowOf(x as Float64Array, index, cols);
        const { mean, squares } = momentsOf(row, lanes, machine);
        const scale = inverseSqrt(round(divide(squares, cols) + round(eps)));
        return row.map((element, col) => {
          const factor = round(scale * (weight?.[col] ?? 1));
          return round(round(element * factor) + round((bias?.[col] ?? 0) - round(mean * factor)));
        });
      });
      return { y };
    },
  };
}

export const VARIANTS = [welford(1, MACHINES.plain), welford(32, MACHINES.looseHigh), welford(4, MACHINES.bf16)];
