/** Where honest kernels apply the scales of a scaled format: to each value, to each group's partial sum, or to the result. */
import { applyScale, readUnscaled } from '@opdiff/harness/read-elements';
import type { Round } from '@opdiff/harness/simulate/arithmetic';
import { f32, inLanes, inOrder, loose, truncated } from '@opdiff/harness/simulate/arithmetic';
import { MACHINES } from '@opdiff/harness/simulate/machines';
import type { SomeVariant } from '@opdiff/harness/simulate/mutant';
import type { Precision, Tensor } from '@opdiff/harness/spec';
import { rowLength, scalesOf, valuesOf } from '@opdiff/harness/spec';

/** One scale tensor along a row. */
interface RowScales {
  /** The columns that share a scale. */
  readonly width: number;
  /** For each column. A scale that divides is given as its reciprocal, from a loose division. */
  readonly factors: Float64Array;
}

/** A row as a kernel finds it: its codes' values, less any zero points, and their scales. */
export interface CodedRow {
  readonly levels: ArrayLike<number>;
  readonly scales: readonly RowScales[];
}

export function codedRow(tensor: Tensor, row: number): CodedRow {
  const cols = rowLength(tensor.shape);
  const levels = new Float64Array(cols);
  readUnscaled(tensor.dtype, tensor.data, row * cols, levels);
  const scales = scalesOf(tensor.dtype).flatMap((scale) => {
    const factors = scale.apply === 'subtract' ? levels : new Float64Array(cols).fill(1);
    applyScale(scale, tensor, row * cols, factors);
    if (scale.apply === 'subtract') return [];
    // No device misses the reciprocal of a power of two.
    const isLoose = scale.apply === 'divide' && f32(factors[0]) !== factors[0];
    return { width: scale.tile[1], factors: isLoose ? factors.fill(loose(1).divide(factors[0], 1)) : factors };
  });
  return { levels, scales };
}

/** The scales are rounded, multiplied together and into each value. */
export function scaledValues({ levels, scales }: CodedRow, round: Round): number[] {
  return Array.from(levels, (level, col) =>
    round(level * scales.reduce((product, { factors }) => round(product * round(factors[col])), 1)),
  );
}

type CodedDot = (w: CodedRow, x: CodedRow) => number;

function eachValue(round: Round): CodedDot {
  return (w, x) => {
    const inputs = scaledValues(x, round);
    return inLanes(8)(scaledValues(w, round).map((weight, col) => f32(weight * inputs[col])));
  };
}

/** Sums the products of the codes. A group's scales meet its sum, and those of the whole row meet the total. */
function eachSum(operand: Round, accumulate: Round): CodedDot {
  return (w, x) => {
    const scales = [...w.scales, ...x.scales];
    const group = Math.min(w.levels.length, ...scales.map(({ width }) => width));
    const factorAt = (col: number, isOuter: boolean): number =>
      scales.reduce((all, { width, factors }) => ((width === Infinity) === isOuter ? f32(all * factors[col]) : all), 1);
    const products = Array.from(w.levels, (level, col) => accumulate(level * operand(x.levels[col])));
    let total = 0;
    for (let col = 0; col < products.length; col += group) {
      total = f32(total + f32(inOrder(products.slice(col, col + group), accumulate) * factorAt(col, false)));
    }
    return f32(total * factorAt(0, true));
  };
}

export interface CodedWay {
  readonly name: string;
  readonly precision?: Partial<Precision>;
  readonly dot: CodedDot;
}

export const CODED_WAYS = {
  sums: { name: 'scales-on-sums', dot: eachSum(f32, f32) },
  tensorCore: {
    name: 'scales-on-truncated-sums',
    precision: { operands: 'bf16', rounding: 'any' },
    dot: eachSum(MACHINES.bf16.load, truncated),
  },
  values: { name: 'scales-on-values', dot: eachValue(f32) },
  f16: { name: 'scales-on-f16-values', precision: { operands: 'f16' }, dot: eachValue(MACHINES.f16.load) },
  bf16: { name: 'scales-on-bf16-values', precision: { operands: 'bf16' }, dot: eachValue(MACHINES.bf16.load) },
} satisfies Record<string, CodedWay>;

export const scaledMatmulVariants = Object.values<CodedWay>(CODED_WAYS).map(
  ({ name, precision, dot }): SomeVariant => ({
    name,
    precision,
    compute({ w, x, bias }) {
      const rowsOf = (tensor: Tensor): CodedRow[] =>
        Array.from({ length: tensor.shape[0] }, (_, row) => codedRow(tensor, row));
      const weights = rowsOf(w);
      const biases = bias && valuesOf(bias);
      return { y: rowsOf(x).flatMap((input) => weights.map((row, r) => f32(dot(row, input) + (biases?.[r] ?? 0)))) };
    },
  }),
);
