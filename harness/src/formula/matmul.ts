/** Matrix products. One side is taken as the weights, a row at a time, and the other as vectors to multiply them by. */
import { multiplyInto } from '../bounds/dot.ts';
import { multiplyRows, type RadiusRule, type RowReader, storedRows } from '../bounds/dot-block.ts';
import { type Factors, InputVector, WeightRow } from '../bounds/dot-factors.ts';
import { DotRule } from '../bounds/dot-radius.ts';
import { isPowerOfTwo, U } from '../bounds/units.ts';
import { elementCount, isQuant } from '../dtype.ts';
import { type Bounded, bounded, type Expected } from '../expected.ts';
import { type Arithmetic, formatOf } from '../precision.ts';
import { transposedTensor } from '../swap-axes.ts';
import type { Tensor } from '../tensor.ts';
import { withBias } from './bias.ts';
import type { StepContext } from './context.ts';
import { forEachMatrix, packed, type Rows, rowOf, rowsOf } from './rows.ts';
import { behindViews, inputsOf, isDense, lastOf, layoutOf, type Step, sourceOf, startsOf } from './step.ts';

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
  /** Its values are laid out as `y` is. */
  readonly bias?: { readonly step: Step; readonly values: Float64Array };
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

/** Whether each of its matrices is a whole one of the input, which holds it transposed. */
function isStoredTransposed(side: Step, input: Step): boolean {
  const [height, terms] = side.shape.slice(-2);
  const { offset, strides } = layoutOf(side);
  const isWhole = [offset, ...strides.slice(0, -2)].every((step) => step % (height * terms) === 0);
  const isSwapped = input.shape.slice(-2).join() === [terms, height].join();
  return isWhole && isSwapped && strides.at(-2) === 1 && strides.at(-1) === height;
}

function storedWeights(side: Step, { inputs, result }: StepContext): StoredWeights | undefined {
  const [source, input, terms] = [sourceOf(side), inputOf(side), lastOf(side)];
  const { offset, strides } = layoutOf(side);
  if (input.kind !== 'input' || !input.isWeight) return undefined;
  // One copy of the input costs less than one of each expert for each slot that picks it.
  const isTurned = source !== input && isStoredTransposed(side, input) && !isQuant(inputs[input.name].dtype);
  if (!isTurned && terms !== lastOf(input)) return undefined;
  // Counted in rows, since a layer's experts may have more than 2³¹ elements.
  const inRows = { offset: offset / terms, strides: strides.slice(0, -2).map((stride) => stride / terms) };
  const isWholeRows = isTurned || isDense(side.shape.slice(-2), { offset, strides: strides.slice(-2) });
  if (!isWholeRows || ![inRows.offset, ...inRows.strides].every(Number.isInteger)) return undefined;
  const tensor = isTurned ? transposedTensor(inputs[input.name]) : inputs[input.name];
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

/** A later factor below 1 that is moved into an f16 operand or product takes it that much nearer to underflow. */
function shrunkRadius(a: Factors, b: Factors, factor: number, rule: DotRule): number {
  const { floor, flushBelow } = rule.ofInputs;
  const bySize = floor / factor;
  const byTerm = rule.sumsFlushBelow / factor;
  const lostOf = (x: number, y: number): number =>
    Math.min(x, y) * factor < flushBelow ? x * y : Math.min(x * y, bySize * (x + y) + byTerm);
  const count = a.values.length;
  // Two factors of at least this size pay the same share of their sizes, so only the places of smaller ones need a look.
  const limit = Math.max(flushBelow / factor, 2 * bySize + Math.sqrt(byTerm));
  const [ofA, ofB] = [a.placesBelow(limit), b.placesBelow(limit)];
  let radius = 0;
  if (4 * (ofA.length + ofB.length) > count) {
    for (let i = 0; i < count; i++) {
      if (a.values[i] !== 0 && b.values[i] !== 0) radius += lostOf(Math.abs(a.values[i]), Math.abs(b.values[i]));
    }
    return radius;
  }
  const excessOf = (x: number, y: number): number => lostOf(x, y) - bySize * (x + y) - byTerm;
  for (const i of ofA) radius += excessOf(Math.abs(a.values[i]), Math.abs(b.values[i]));
  for (const i of ofB)
    if (!(Math.abs(a.values[i]) < limit)) radius += excessOf(Math.abs(a.values[i]), Math.abs(b.values[i]));
  return radius + bySize * (a.sizes.total + b.sizes.total) + count * byTerm;
}

/** The radius of a product whose factors may carry radii, or whose result is computed with. */
function radiusRule(terms: number, arithmetic: Arithmetic, context: StepContext): RadiusRule {
  const { holding, role } = context;
  const { factor, headroom, movedFactors } = role;
  const rule = new DotRule(arithmetic);
  const { relative, floor } = rule.ofInputs;
  // The roundings of the sum act on what its factors carry too.
  const growth = 1 + terms * rule.ofSums + 2 * relative;
  const isUsed = role.users.length > 0;
  const isExactProbe = isUsed && context.isExactProbe;
  return (totals, block, row, vector) => {
    const carried = growth * block.carried(row, vector);
    const staysWhole = isExactProbe && totals.size * headroom <= holding.maxWholeSum;
    const moved = carried === 0 && (!isUsed || staysWhole) ? 0 : Math.max(movedFactors, 1);
    let radius = carried + block.radius(totals, row, vector, rule, moved);
    if (!isUsed || (radius === 0 && holding.isWhole(totals.sum * headroom))) return radius;
    // A factor that is moved inside the sum rounds each term.
    if (factor !== undefined) radius += 2 * U * totals.size;
    if (factor !== undefined && factor < 1 && floor > 0) {
      radius += shrunkRadius(block.rows[row], block.vectors[vector], factor, rule);
    }
    // A lone power of two has the digits of whichever factor was moved in, and those were rounded already.
    const isLone = totals.squares === totals.size * totals.size && carried === 0 && isPowerOfTwo(totals.sum);
    if (isLone && holding.isSettled(totals.sum, radius) && holding.isInRange(totals.size)) return radius;
    return radius + holding.resultRadius(Math.abs(totals.sum), radius);
  };
}

/** A few terms are summed in less time than it takes to set up a block. */
const FEW_TERMS = 8;

function multiplyShortRows(y: Float64Array, ws: Rows, xs: Rows, rows: number, count: number): void {
  for (let place = 0, at = 0; place < xs.starts.length; place++) {
    const first = Math.floor(place / count) * rows;
    for (let row = first; row < first + rows; row++, at++) {
      let [w, x, total] = [ws.starts[row], xs.starts[place], 0];
      for (let i = 0; i < xs.length; i++, w += ws.stride, x += xs.stride) total += ws.value[w] * xs.value[x];
      y[at] = total;
    }
  }
}

/** As ggml does, a kernel with 8-bit activations may make blocks of its queries too, if the keys are in blocks. */
function quantizesQueries(keys: Step, { role, declared, inputs }: StepContext): boolean {
  if (!role.isInAttention || formatOf(declared, 'activations') !== 'q8') return false;
  return inputsOf(keys).some(({ name, isCache }) => isCache && isQuant(inputs[name].dtype));
}

/** Two computed sides may share their inputs, and a stored element may be picked or broadcast for many terms. */
function hasOwnDraws(matrices: Step): boolean {
  const [input, stride] = [inputOf(matrices), layoutOf(matrices).strides.at(-1) ?? 1];
  const isPicked = input !== sourceOf(matrices) && stride >= elementCount(input.shape.slice(1));
  return input.kind === 'input' && (lastOf(matrices) === 1 || (stride > 0 && !isPicked));
}

/** Reads each matrix once, for all the vectors that it multiplies. `y` is [product, vector, row]. */
function multiply(y: Bounded, { matrices, vectors, stored, bias }: Sides, context: StepContext): void {
  const [rows, count] = [heightOf(matrices), heightOf(vectors)];
  const input = inputOf(matrices);
  const dtype = input.kind === 'input' && input.isWeight ? context.inputs[input.name].dtype : undefined;
  const declared = context.holding.arithmetic;
  const arithmetic = hasOwnDraws(matrices) ? declared : { ...declared, independent: false };
  const xs = context.stored(vectors);
  const ws = stored ? undefined : context.stored(matrices);
  if (arithmetic.valuesOnly && ws && ws.length < FEW_TERMS) {
    multiplyShortRows(y.value, ws, xs, rows, count);
    return;
  }
  const isPlain = arithmetic.valuesOnly || (context.role.users.length === 0 && !xs.radius && !bias);
  const ofProduct = radiusRule(xs.length, arithmetic, context);
  const radiusOf = bias && !arithmetic.valuesOnly ? withBias(ofProduct, bias.step, bias.values, context) : ofProduct;
  const inBlocks: Arithmetic | false = quantizesQueries(matrices, context) && { ...arithmetic, operands: 'q8' };
  const wanted = arithmetic.valuesOnly ? 'sum' : 'squares';
  const rowAt: RowReader = stored
    ? storedRows(stored.tensor)
    : (row) => {
        const { value, radius } = rowOf(ws as Rows, row);
        return new WeightRow(value, undefined, radius);
      };

  const matrixOf = (product: number): number => (ws ? ws.starts[product * rows] : firstRowOf(product));
  const firstRowOf = (product: number): number => stored?.firstRows[product] ?? product * rows;
  forEachMatrix(xs.starts.length / count, count, matrixOf, (product, places) => {
    const first = firstRowOf(product);
    if (first < 0) return;
    if (stored && isPlain) {
      const multiplicands = places.map((place) => ({ values: rowOf(xs, place).value, at: place * rows }));
      multiplyInto(y, { tensor: stored.tensor, first, count: rows }, multiplicands, declared);
      return;
    }
    const inputs = places.map((place) => {
      const { value, radius } = rowOf(xs, place);
      if (inBlocks) return InputVector.forMatrix(value, 'f32', inBlocks, radius);
      return dtype ? InputVector.forMatrix(value, dtype, arithmetic, radius) : new InputVector(value, radius);
    });
    const starts = places.map((place) => place * rows - first);
    multiplyRows(rowAt, first, first + rows, { y, vectors: inputs, places: starts, wanted, radiusOf });
  });
}

/** Weights are declared as such, or else stored, or else the matrix beside a vector. */
function weightRank(side: Step): number {
  const input = behindViews(inputOf(side));
  const isStored = input.kind === 'input';
  return 4 * Number(isStored && input.isWeight) + 2 * Number(isStored) + Number(heightOf(side) !== 1);
}

/** A stack of dense [height, width] matrices, each transposed. */
function turned(matrices: Expected, height: number, width: number): Expected {
  if (height === 1 || width === 1) return matrices;
  const shape = [matrices.value.length / (height * width), width, height];
  return packed(rowsOf(matrices, shape, { offset: 0, strides: [height * width, 1, width] }));
}

export function evaluateMatmul(step: Step, context: StepContext): Expected {
  const { valuesOnly } = context.holding.arithmetic;
  const [left, right, added] = step.args;
  const isSwapped = weightRank(left) > weightRank(right) && !quantizesQueries(right, context);
  const [matrices, vectors] = isSwapped ? [left, right] : [right, left];
  const [height, width] = step.shape.slice(-2);
  const dense = added && packed(context.stored(added));
  const bias = dense && { step: added, values: (isSwapped ? turned(dense, height, width) : dense).value };
  const y = bounded(elementCount(step.shape));
  multiply(y, { matrices, vectors, stored: storedWeights(matrices, context), bias }, context);
  if (bias) for (let i = 0; i < y.value.length; i++) y.value[i] += bias.values[i];
  const result = valuesOnly ? { value: y.value } : y;
  return isSwapped ? turned(result, width, height) : result;
}
