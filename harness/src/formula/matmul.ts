/** Matrix products. One side is taken as the weights, a row at a time, and the other as vectors to multiply them by. */
import { type Multiplicand, multiplyInto } from '../bounds/dot.ts';
import { InputVector, WeightRow } from '../bounds/dot-factors.ts';
import { dotRadius } from '../bounds/dot-radius.ts';
import { totalsOf } from '../bounds/dot-tile.ts';
import { accumulatorError } from '../bounds/functions.ts';
import { operandRounding, sumsFlushBelow, U } from '../bounds/units.ts';
import { elementCount } from '../dtype.ts';
import { type Bounded, bounded, type Expected } from '../expected.ts';
import type { Arithmetic } from '../precision.ts';
import type { Tensor } from '../tensor.ts';
import type { StepContext } from './context.ts';
import { packed, readRow, rowsOf } from './rows.ts';
import { behindViews, isDense, lastOf, layoutOf, type Step, sourceOf, startsOf } from './step.ts';

interface Vector extends Multiplicand {
  readonly radii?: Float64Array;
}

/** The weights of each product in the batch. */
interface Matrices {
  /** Where each starts. Products with the same start share their matrix; a negative one stands for zeros. */
  readonly starts: Int32Array;
  /** Set if they are whole rows of an input, which is then never decoded whole. */
  readonly tensor?: Tensor;
  rowAt(start: number, row: number): { readonly weights: WeightRow; readonly radii?: Float64Array };
}

/** The input behind a side, or behind the experts that an index picks. */
function inputOf(side: Step): Step {
  const source = sourceOf(side);
  return source.kind === 'indexSelect' && source.axis === 0 ? source.args[0] : source;
}

function storedMatrices(side: Step, { inputs, result }: StepContext): Matrices | undefined {
  const [source, input, layout] = [sourceOf(side), inputOf(side), layoutOf(side)];
  const [rows, terms] = side.shape.slice(-2);
  const isWholeRows =
    isDense([rows, terms], { offset: 0, strides: layout.strides.slice(-2) }) && terms === lastOf(input);
  if (input.kind !== 'input' || !isWholeRows) return undefined;
  let starts = startsOf(side.shape, layout, side.shape.length - 2);
  if (starts.some((start) => start % terms !== 0)) return undefined;
  if (source !== input) {
    const slab = elementCount(input.shape.slice(1));
    if (starts.some((start) => (start % slab) + rows * terms > slab)) return undefined;
    const ids = result(source.args[1]).value.map((id) => (id >= 0 && id < input.shape[0] ? id : -1));
    starts = starts.map((start) => ids[Math.floor(start / slab)] * slab + (start % slab));
  }
  const tensor = inputs[input.name];
  const weights = WeightRow.of(tensor);
  const rowAt: Matrices['rowAt'] = (start, row) => {
    weights.load(tensor, start / terms + row);
    return { weights };
  };
  return { starts, tensor, rowAt };
}

function computedMatrices(side: Step, context: StepContext): Matrices {
  const { value, radius, length, stride } = context.stored(side);
  const layout = layoutOf(side);
  const room = bounded(length);
  const rowAt: Matrices['rowAt'] = (start, row) => {
    const at = start + row * layout.strides[side.shape.length - 2];
    return {
      weights: new WeightRow(readRow(value, at, stride, room.value)),
      radii: radius && readRow(radius, at, stride, room.radius),
    };
  };
  return { starts: startsOf(side.shape, layout, side.shape.length - 2), rowAt };
}

/** Under each matrix's start, the vectors that it multiplies. */
function vectorsByMatrix(side: Step, starts: Int32Array, rows: number, context: StepContext): Map<number, Vector[]> {
  const stored = context.stored(side);
  const { value, radius } = packed(stored);
  const { length } = stored;
  const count = stored.starts.length / starts.length;
  const groups = new Map<number, Vector[]>();
  for (let index = 0; index < stored.starts.length; index++) {
    const start = starts[Math.floor(index / count)];
    if (start < 0) continue;
    const [first, end] = [index * length, (index + 1) * length];
    const vector = { values: value.subarray(first, end), radii: radius?.subarray(first, end), at: index * rows };
    if (groups.get(start)?.push(vector) === undefined) groups.set(start, [vector]);
  }
  return groups;
}

/** How far the products move with their factors. */
function carriedRadius(
  a: Float64Array,
  aRadii: Float64Array | undefined,
  b: Float64Array,
  bRadii?: Float64Array,
): number {
  let radius = 0;
  if (aRadii) for (let i = 0; i < a.length; i++) radius += aRadii[i] * (Math.abs(b[i]) + (bRadii ? bRadii[i] : 0));
  if (bRadii) for (let i = 0; i < a.length; i++) radius += bRadii[i] * Math.abs(a[i]);
  return radius;
}

/** A later factor below 1 that is moved into an f16 operand or product takes it that much nearer to underflow. */
function shrunkRadius(a: Float64Array, b: Float64Array, factor: number, arithmetic: Arithmetic): number {
  const { floor, flushBelow } = operandRounding(arithmetic);
  let radius = 0;
  for (let i = 0; i < a.length; i++) {
    const product = Math.abs(a[i] * b[i]);
    const isFlushed = Math.min(Math.abs(a[i]), Math.abs(b[i])) * factor < flushBelow;
    const rounded = (floor * (Math.abs(a[i]) + Math.abs(b[i])) + sumsFlushBelow(arithmetic)) / factor;
    radius += isFlushed ? product : Math.min(product, rounded);
  }
  return radius;
}

/** For factors that carry radii, or a result that is computed with. */
function multiplyCarrying(
  y: Bounded,
  side: Step,
  matrices: Matrices,
  groups: Map<number, Vector[]>,
  context: StepContext,
): void {
  const { holding, role, isExactProbe } = context;
  const { valuesOnly } = holding.arithmetic;
  const [rows, terms] = side.shape.slice(-2);
  const input = inputOf(side);
  const dtype = input.kind === 'input' && input.isWeight ? context.inputs[input.name].dtype : undefined;
  const isUsed = role.users.length > 0;
  const { factor } = role;
  const shrinks = factor !== undefined && factor < 1 && operandRounding(holding.arithmetic).floor > 0;
  // The roundings of the sum act on what its factors carry too.
  const growth = 1 + terms * accumulatorError(holding.arithmetic) + 2 * operandRounding(holding.arithmetic).relative;
  // Two computed sides may share their inputs, and are then no independent draws.
  const arithmetic = input.kind === 'input' ? holding.arithmetic : { ...holding.arithmetic, independent: false };
  for (const [start, vectors] of groups) {
    const prepared = valuesOnly
      ? []
      : vectors.map(({ values }) =>
          dtype ? InputVector.forMatrix(values, dtype, arithmetic) : new InputVector(values),
        );
    for (let row = 0; row < rows; row++) {
      const { weights, radii } = matrices.rowAt(start, row);
      for (let v = 0; v < vectors.length; v++) {
        const { values, at } = vectors[v];
        const totals = totalsOf(weights.values, values);
        y.value[at + row] = totals.sum;
        if (valuesOnly) continue;
        const carried = growth * carriedRadius(weights.values, radii, values, vectors[v].radii);
        const staysWhole = isExactProbe && totals.size * role.headroom <= holding.maxWholeSum;
        let radius =
          carried + dotRadius(totals, weights, prepared[v], arithmetic, carried === 0 && (!isUsed || staysWhole));
        if (isUsed && !(radius === 0 && holding.isWhole(totals.sum * role.headroom))) {
          // A factor that is moved inside the sum rounds each term.
          if (factor !== undefined) radius += 2 * U * totals.size;
          if (shrinks) radius += shrunkRadius(weights.values, values, factor, arithmetic);
          radius += holding.resultRadius(Math.abs(totals.sum), radius);
        }
        y.radius[at + row] = radius;
      }
    }
  }
}

/** Weights are declared as such, or else stored, or else the matrix beside a vector. */
function weightRank(side: Step): number {
  const input = behindViews(inputOf(side));
  const isStored = input.kind === 'input';
  return 4 * Number(isStored && input.isWeight) + 2 * Number(isStored) + Number(side.shape.at(-2) !== 1);
}

export function evaluateMatmul({ args: [left, right], shape }: Step, context: StepContext): Expected {
  const { arithmetic } = context.holding;
  const isSwapped = weightRank(left) > weightRank(right);
  const [side, other] = isSwapped ? [left, right] : [right, left];
  const [rows, terms] = side.shape.slice(-2);
  const matrices = storedMatrices(side, context) ?? computedMatrices(side, context);
  const groups = vectorsByMatrix(other, matrices.starts, rows, context);
  const y = bounded(elementCount(shape));
  const [{ tensor }, input] = [matrices, inputOf(side)];
  const isPlain = arithmetic.valuesOnly || (context.role.users.length === 0 && !context.stored(other).radius);
  if (tensor && isPlain && input.kind === 'input' && input.isWeight) {
    for (const [start, vectors] of groups)
      multiplyInto(y, { tensor, first: start / terms, count: rows }, vectors, arithmetic);
  } else {
    multiplyCarrying(y, side, matrices, groups, context);
  }
  const result = arithmetic.valuesOnly ? { value: y.value } : y;
  const [height, width] = shape.slice(-2);
  if (!isSwapped || width === 1) return result;
  const batches = y.value.length / (height * width);
  return packed(rowsOf(result, [batches, height, width], { offset: 0, strides: [height * width, 1, height] }));
}
