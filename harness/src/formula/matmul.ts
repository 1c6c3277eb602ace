/** Matrix products. One side is taken as the weights, a row at a time, and the other as vectors to multiply them by. */
import { type Multiplicand, multiplyInto } from '../bounds/dot.ts';
import { InputVector, WeightRow } from '../bounds/dot-factors.ts';
import { dotRadius } from '../bounds/dot-radius.ts';
import { totalsOf } from '../bounds/dot-tile.ts';
import { accumulatorError } from '../bounds/functions.ts';
import { isPowerOfTwo, operandRounding, sumsFlushBelow, U } from '../bounds/units.ts';
import { elementCount } from '../dtype.ts';
import { type Bounded, bounded, type Expected } from '../expected.ts';
import { cached } from '../helpers.ts';
import type { Arithmetic } from '../precision.ts';
import type { Tensor } from '../tensor.ts';
import type { StepContext } from './context.ts';
import { packed, readRow, rowReader, rowsOf } from './rows.ts';
import { behindViews, isDense, lastOf, layoutOf, type Step, sourceOf, startsOf } from './step.ts';

/** Weights that are whole rows of an input. They are read in place, and so never decoded whole. */
interface StoredWeights {
  readonly tensor: Tensor;
  /** For each product of the batch. A negative one stands for zeros. */
  readonly firstRows: Int32Array;
}

interface Sides {
  readonly matrices: Step;
  readonly vectors: Step;
  readonly stored?: StoredWeights;
}

/** The rows of each matrix. */
function heightOf({ shape }: Step): number {
  return shape[shape.length - 2];
}

/** The input behind a side, or behind the experts that an index picks. */
function inputOf(side: Step): Step {
  const source = sourceOf(side);
  return source.kind === 'indexSelect' && source.axis === 0 ? source.args[0] : source;
}

function storedWeights(side: Step, { inputs, result }: StepContext): StoredWeights | undefined {
  const [source, input, terms] = [sourceOf(side), inputOf(side), lastOf(side)];
  const { offset, strides } = layoutOf(side);
  if (input.kind !== 'input' || !input.isWeight || terms !== lastOf(input)) return undefined;
  // Counted in rows, since a layer's experts may have more than 2³¹ elements.
  const inRows = { offset: offset / terms, strides: strides.slice(0, -2).map((stride) => stride / terms) };
  const isWholeRows = isDense(side.shape.slice(-2), { offset, strides: strides.slice(-2) });
  if (!isWholeRows || ![inRows.offset, ...inRows.strides].every(Number.isInteger)) return undefined;
  const tensor = inputs[input.name];
  const firstRows = startsOf(side.shape, inRows, inRows.strides.length);
  if (source === input) return { tensor, firstRows };

  const expertRows = elementCount(input.shape.slice(1)) / terms;
  if (firstRows.some((row) => (row % expertRows) + heightOf(side) > expertRows)) return undefined;
  const { value: ids, radius: doubts } = result(source.args[1]);
  if (doubts?.some((doubt) => doubt !== 0)) return undefined;
  const picked = firstRows.map((row) => {
    const id = ids[Math.floor(row / expertRows)];
    return id >= 0 && id < input.shape[0] ? id * expertRows + (row % expertRows) : -1;
  });
  return { tensor, firstRows: picked };
}

/** Decodes each matrix once, for all the vectors that it multiplies. */
function multiplyStored(y: Bounded, sides: Required<Sides>, context: StepContext): void {
  const { tensor, firstRows } = sides.stored;
  const { value, starts, length, stride } = context.stored(sides.vectors);
  const [rows, count] = [heightOf(sides.matrices), heightOf(sides.vectors)];
  const byMatrix = new Map([...new Set(firstRows)].map((first): [number, Multiplicand[]] => [first, []]));
  for (let v = 0; v < starts.length; v++) {
    const values =
      stride === 1
        ? value.subarray(starts[v], starts[v] + length)
        : readRow(value, starts[v], stride, new Float64Array(length));
    byMatrix.get(firstRows[Math.floor(v / count)])?.push({ values, at: v * rows });
  }
  for (const [first, vectors] of byMatrix) {
    if (first >= 0) multiplyInto(y, { tensor, first, count: rows }, vectors, context.holding.arithmetic);
  }
}

/** The values alone, read where they lie. */
function multiplyValues({ args, shape }: Step, context: StepContext): Float64Array {
  const [a, b] = args.map((arg) => context.stored(arg));
  const [height, width] = shape.slice(-2);
  const y = new Float64Array(elementCount(shape));
  for (let row = 0, at = 0; row < a.starts.length; row++) {
    const first = Math.floor(row / height) * width;
    for (let column = first; column < first + width; column++) {
      let sum = 0;
      for (let i = 0, p = a.starts[row], q = b.starts[column]; i < a.length; i++, p += a.stride, q += b.stride) {
        sum += a.value[p] * b.value[q];
      }
      y[at++] = sum;
    }
  }
  return y;
}

/** How far the products move with their factors. */
function carriedRadius({ values, radii }: WeightRow, { value: x, radius: xRadii }: Expected): number {
  let radius = 0;
  if (radii) for (let i = 0; i < x.length; i++) radius += radii[i] * (Math.abs(x[i]) + (xRadii ? xRadii[i] : 0));
  if (xRadii) for (let i = 0; i < x.length; i++) radius += xRadii[i] * Math.abs(values[i]);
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

/** Reads any row of any product's matrix. */
function weightReader({ matrices, stored }: Sides, context: StepContext): (product: number, row: number) => WeightRow {
  if (stored === undefined) {
    const [{ value, radius, starts, length, stride }, rows] = [context.stored(matrices), heightOf(matrices)];
    const read = (from: Float64Array, start: number): Float64Array =>
      stride === 1 ? from.subarray(start, start + length) : readRow(from, start, stride, new Float64Array(length));
    // The products of a batch often share their rows, as queries share keys.
    const known = new Map<number, WeightRow>();
    return (product, row) => {
      const start = starts[product * rows + row];
      return cached(known, start, () => new WeightRow(read(value, start), undefined, radius && read(radius, start)));
    };
  }
  const weights = WeightRow.of(stored.tensor);
  return (product, row) => weights.load(stored.tensor, stored.firstRows[product] + row);
}

/** One sum at a time: for factors that are no stored weights or that carry radii, or a result that is computed with. */
function multiplyCarrying(y: Bounded, sides: Sides, context: StepContext): void {
  const { holding, role } = context;
  const { factor, headroom, movedFactors } = role;
  const [rows, count, terms] = [heightOf(sides.matrices), heightOf(sides.vectors), lastOf(sides.vectors)];
  const input = inputOf(sides.matrices);
  const dtype = input.kind === 'input' && input.isWeight ? context.inputs[input.name].dtype : undefined;
  // Two computed sides may share their inputs, and are then no independent draws.
  const arithmetic = input.kind === 'input' ? holding.arithmetic : { ...holding.arithmetic, independent: false };
  const { relative, floor } = operandRounding(arithmetic);
  // The roundings of the sum act on what its factors carry too.
  const growth = 1 + terms * accumulatorError(arithmetic) + 2 * relative;
  const isUsed = role.users.length > 0;
  const isExactProbe = isUsed && context.isExactProbe;
  const [weightsAt, vectorAt] = [weightReader(sides, context), rowReader(context.stored(sides.vectors))];

  for (let v = 0; v * rows < y.value.length; v++) {
    const product = Math.floor(v / count);
    if (sides.stored && sides.stored.firstRows[product] < 0) continue;
    const x = vectorAt(v);
    const vector = dtype ? InputVector.forMatrix(x.value, dtype, arithmetic) : new InputVector(x.value);
    for (let row = 0; row < rows; row++) {
      const weights = weightsAt(product, row);
      const totals = totalsOf(weights.values, x.value);
      const carried = growth * carriedRadius(weights, x);
      const staysWhole = isExactProbe && totals.size * headroom <= holding.maxWholeSum;
      const moved = carried === 0 && (!isUsed || staysWhole) ? 0 : Math.max(movedFactors, 1);
      let radius = carried + dotRadius(totals, weights, vector, arithmetic, moved);
      if (isUsed && !(radius === 0 && holding.isWhole(totals.sum * headroom))) {
        // A factor that is moved inside the sum rounds each term.
        if (factor !== undefined) radius += 2 * U * totals.size;
        if (factor !== undefined && factor < 1 && floor > 0) {
          radius += shrunkRadius(weights.values, x.value, factor, arithmetic);
        }
        // A lone power of two has the digits of whichever factor was moved in, and those were rounded already.
        const isLone = isPowerOfTwo(totals.sum) && totals.squares === totals.size ** 2 && carried === 0;
        if (!(isLone && holding.isSettled(totals.sum, radius) && holding.isInRange(totals.size)))
          radius += holding.resultRadius(Math.abs(totals.sum), radius);
      }
      y.value[v * rows + row] = totals.sum;
      y.radius[v * rows + row] = radius;
    }
  }
}

/** Weights are declared as such, or else stored, or else the matrix beside a vector. */
function weightRank(side: Step): number {
  const input = behindViews(inputOf(side));
  const isStored = input.kind === 'input';
  return 4 * Number(isStored && input.isWeight) + 2 * Number(isStored) + Number(heightOf(side) !== 1);
}

export function evaluateMatmul(step: Step, context: StepContext): Expected {
  const { valuesOnly } = context.holding.arithmetic;
  const [left, right] = step.args;
  const isSwapped = weightRank(left) > weightRank(right);
  const [matrices, vectors] = isSwapped ? [left, right] : [right, left];
  const stored = storedWeights(matrices, context);
  if (valuesOnly && stored === undefined) return { value: multiplyValues(step, context) };

  const y = bounded(elementCount(step.shape));
  const isPlain = valuesOnly || (context.role.users.length === 0 && !context.stored(vectors).radius);
  if (stored && isPlain) multiplyStored(y, { matrices, vectors, stored }, context);
  else multiplyCarrying(y, { matrices, vectors, stored }, context);
  const result = valuesOnly ? { value: y.value } : y;
  const [height, width] = step.shape.slice(-2);
  if (!isSwapped || width === 1) return result;
  const products = y.value.length / (height * width);
  return packed(rowsOf(result, [products, height, width], { offset: 0, strides: [height * width, 1, height] }));
}
