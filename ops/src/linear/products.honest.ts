/** The ops that read a weight matrix, each with several honest ways to compute a dot product. */

import { offsetGroupSize } from '@opdiff/harness/quant/decode';
import { SCALED_WEIGHT_TYPES } from '@opdiff/harness/quant/scaled-formats';
import type { Round, Summation } from '@opdiff/harness/simulate/arithmetic';
import { f32, flushed, fma, inLanes, inOrder, loose, pairwise, truncated } from '@opdiff/harness/simulate/arithmetic';
import { MACHINES } from '@opdiff/harness/simulate/machines';
import type { SomeVariant } from '@opdiff/harness/simulate/mutant';
import type { FloatType, Precision, Tensor, VariantFor } from '@opdiff/harness/spec';
import { readValues, readWithOffsets, roundTo, valuesOf } from '@opdiff/harness/spec';
import { swappedAxes } from '../fault-tools.ts';
import type { Embedding } from './embedding.ts';
import { type Factors, type ProductParams, plainTensors } from './product-layout.ts';
import { CODED_WAYS, type CodedRow, type CodedWay, codedRow, scaledValues } from './scaled.honest.ts';

/** A row as a kernel finds it: each weight is its scaled code plus the offset of its group. */
interface StoredRow {
  readonly scaled: readonly number[];
  readonly offsets: readonly number[];
  readonly groupSize: number;
  /** Of a scaled format: its codes and scales. */
  coded(): CodedRow;
}

interface HonestDot {
  readonly name: string;
  readonly precision?: Partial<Precision>;
  readonly accepts?: SomeVariant['accepts'];
  /** The bias starts the accumulator, or is added to a product that is rounded to the output's type. Default: added last. */
  readonly bias?: 'first' | 'after rounding';
  dot(row: StoredRow, x: readonly number[], start?: number): number;
}

const USUAL_GROUP = 32;

const f16 = MACHINES.f16.load;
const f16Sum = MACHINES.allF16.accumulate;
const bf16 = MACHINES.bf16.load;
const tf32 = MACHINES.tensorCore.load;

/** Plain arrays, which are much cheaper to make than typed ones. */
function times<T>(count: number, make: (index: number) => T): T[] {
  const made: T[] = [];
  for (let index = 0; index < count; index++) made.push(make(index));
  return made;
}

/** Reads any row of the tensor. */
function rowReader(w: Tensor): (row: number) => StoredRow {
  const cols = w.shape.at(-1) ?? 1;
  const shared = offsetGroupSize(w.dtype) || cols;
  // A longer group is taken in parts, as its inputs' 8-bit blocks are shorter.
  const groupSize = Math.min(offsetGroupSize(w.dtype) || USUAL_GROUP, USUAL_GROUP);
  const values = new Float64Array(cols);
  const offsets = new Float64Array(cols / shared);
  return (row) => {
    if (offsetGroupSize(w.dtype) > 0) readWithOffsets(w, row * cols, values, offsets);
    else readValues(w, row * cols, values);
    return {
      scaled: times(cols, (i) => values[i] - offsets[Math.floor(i / shared)]),
      offsets: times(Math.ceil(cols / groupSize), (group) => offsets[Math.floor((group * groupSize) / shared)]),
      groupSize,
      coded: () => codedRow(w, row),
    };
  };
}

function decoded({ scaled, offsets, groupSize }: StoredRow, round: Round): number[] {
  return scaled.map((value, i) => round(round(value) + round(offsets[Math.floor(i / groupSize)])));
}

/** Decodes, multiplies and then sums. */
function direct(summation: Summation, operand: Round = f32, accumulate: Round = f32): HonestDot['dot'] {
  return (row, x, start) => {
    const terms = decoded(row, operand).map((w, i) => accumulate(w * operand(x[i])));
    return summation(start === undefined ? terms : [accumulate(operand(start)), ...terms], accumulate);
  };
}

/** Keeps the scaled codes and the offsets apart over the whole row: the form with the most cancellation. */
function offsetsApart(round: Round): HonestDot['dot'] {
  return ({ scaled, offsets, groupSize }, x) => {
    const ofCodes = inOrder(
      scaled.map((value, i) => round(value * x[i])),
      round,
    );
    const groupSum = (group: number): number => inOrder(x.slice(group * groupSize, (group + 1) * groupSize), round);
    const ofOffsets = inOrder(
      offsets.map((offset, group) => (offset === 0 ? 0 : round(offset * groupSum(group)))),
      round,
    );
    return round(ofCodes + ofOffsets);
  };
}

/** As ggml does: one sum of codes and one of inputs for each group. */
const groupByGroup: HonestDot['dot'] = ({ scaled, offsets, groupSize }, x) =>
  offsets.reduce((total, offset, group) => {
    const inputs = x.slice(group * groupSize, (group + 1) * groupSize);
    const ofCodes = inLanes(4)(inputs.map((value, i) => f32(value * scaled[group * groupSize + i])));
    return f32(total + fma(offset, inOrder(inputs), ofCodes));
  }, 0);

interface Q8Style {
  readonly block: number;
  stepOf(largest: number): number;
  /** How the step is stored. */
  readonly keep: Round;
  /** The sum of a group's inputs, which meets its offset. */
  sumOf(inputs: readonly number[], codes: readonly number[], step: number): number;
}

/** ggml's q8_1: an f16 step, and beside it the f16 sum of the inputs before they were quantized, if that fits. */
const Q8_1: Q8Style = {
  block: USUAL_GROUP,
  stepOf: (largest) => f32(largest / 127),
  keep: f16,
  sumOf(inputs, codes, step) {
    const stored = f16(inOrder(inputs));
    return inputs.length === USUAL_GROUP && Number.isFinite(stored) ? stored : f32(step * inOrder(codes));
  },
};

/** ggml's q8_K, with a loose division: blocks of 256, and an f32 step. */
const Q8_K: Q8Style = {
  block: 256,
  stepOf: (largest) => loose(-1).divide(largest, 127),
  keep: f32,
  sumOf: (_, codes, step) => f32(step * inOrder(codes)),
};

function withQ8Inputs(style: Q8Style, accumulate: Round = f32): HonestDot['dot'] {
  return (row, x) =>
    row.offsets.reduce((total, offset, group) => {
      const start = group * row.groupSize;
      const blockStart = start - (start % style.block);
      const step = style.stepOf(Math.max(...x.slice(blockStart, blockStart + style.block).map(Math.abs)));
      const inputs = x.slice(start, start + row.groupSize);
      const codes = inputs.map((value) => (step === 0 ? 0 : Math.round(value / step)));
      const ofCodes = f32(style.keep(step) * inOrder(codes.map((code, i) => f32(code * row.scaled[start + i]))));
      return accumulate(total + accumulate(fma(offset, style.sumOf(inputs, codes, style.keep(step)), ofCodes)));
    }, 0);
}

const DOTS = {
  inOrder: { name: 'in-order', bias: 'first', dot: direct(inOrder) },
  fusedBackwards: {
    name: 'fma-backwards',
    bias: 'after rounding',
    dot: (row, x) => decoded(row, f32).reduceRight((total, w, i) => fma(w, x[i], total), 0),
  },
  workgroup: { name: '64-lanes', dot: direct(inLanes(64)) },
  flushedTree: { name: 'pairwise-flushed', dot: direct(pairwise, flushed, flushed) },
  offsetsApart: { name: 'offsets-apart', bias: 'after rounding', dot: offsetsApart(f32) },
  groupByGroup: { name: 'group-by-group', dot: groupByGroup },
  truncating: {
    name: 'truncating',
    bias: 'first',
    precision: { rounding: 'any' },
    dot: direct(inOrder, f32, truncated),
  },
  tensorCore: {
    name: 'tf32-truncating',
    bias: 'first',
    precision: { operands: 'tf32', rounding: 'any' },
    dot: direct(inLanes(8), tf32, truncated),
  },
  f16Operands: { name: 'f16-operands', precision: { operands: 'f16' }, dot: direct(inLanes(32), f16) },
  bf16Operands: {
    name: 'bf16-operands',
    bias: 'after rounding',
    precision: { operands: 'bf16' },
    dot: direct(inOrder, bf16),
  },
  truncatedBf16: {
    name: 'bf16-truncated',
    precision: MACHINES.truncatedBf16.precision,
    dot: direct(inLanes(8), MACHINES.truncatedBf16.load, truncated),
  },
  allF16: {
    name: 'all-f16',
    bias: 'first',
    precision: { operands: 'f16', accumulate: 'f16' },
    dot: direct(inOrder, f16, f16Sum),
  },
  allBf16: {
    name: 'all-bf16',
    bias: 'first',
    precision: { operands: 'bf16', accumulate: 'bf16' },
    dot: direct(inOrder, bf16, bf16),
  },
  f16OffsetsApart: { name: 'f16-offsets-apart', precision: { accumulate: 'f16' }, dot: offsetsApart(f16Sum) },
  q8: { name: 'q8-activations', precision: { operands: 'q8' }, dot: withQ8Inputs(Q8_1) },
  q8Long: { name: 'q8-activations-in-long-blocks', precision: { operands: 'q8' }, dot: withQ8Inputs(Q8_K) },
  q8InF16: {
    name: 'q8-summed-in-f16',
    precision: { operands: 'q8', accumulate: 'f16' },
    dot: withQ8Inputs(Q8_1, f16Sum),
  },
} satisfies Record<string, HonestDot>;

const ONLY_SCALED = { w_type: SCALED_WEIGHT_TYPES };

function ofCodes({ name, precision, dot }: CodedWay): HonestDot {
  return { name, precision, accepts: ONLY_SCALED, dot: (row, x) => dot(row.coded(), { levels: x, scales: [] }) };
}

function biasedDot({ dot, bias: order }: HonestDot, output: FloatType): HonestDot['dot'] {
  return (row, x, bias) => {
    if (bias === undefined || order === 'first') return dot(row, x, bias);
    return f32(roundTo(order === 'after rounding' ? output : 'f32', dot(row, x)) + bias);
  };
}

/** Each row of y takes the matrix of its id, or else of its group, which may be the only one. */
function productWith(honest: HonestDot): SomeVariant {
  return {
    name: honest.name,
    precision: honest.precision,
    accepts: honest.accepts,
    compute({ ids, ...stored }, given) {
      const params = given as ProductParams & { readonly groups?: number };
      const { tokens = 1, groups = 1, rows, cols, act_type, group_major } = params;
      const { w, x, bias } = plainTensors(stored as Factors<Tensor>, params);
      const [readRow, values, biases] = [rowReader(w), valuesOf(x), bias && valuesOf(bias)];
      const dot = biasedDot(honest, act_type);
      const vectors = values.length / cols;
      const slots = ids?.data.length ?? tokens * groups;
      const y = new Float64Array(slots * rows);
      for (let slot = 0; slot < slots; slot++) {
        const owner = ids?.data[slot] ?? slot % groups;
        if (owner < 0) continue;
        const matrix = ids ? owner : Math.floor((owner * (w.shape.at(-3) ?? 1)) / groups);
        const start = Math.floor((slot * vectors) / slots) * cols;
        const vector = times(cols, (col) => values[start + col]);
        const at = (group_major ? swappedAxes(slot, tokens, groups) : slot) * rows;
        for (let row = 0; row < rows; row++) {
          y[at + row] = dot(readRow(matrix * rows + row), vector, biases?.[owner * rows + row]);
        }
      }
      return { y };
    },
  };
}

function lookUp(round: Round): VariantFor<Embedding>['compute'] {
  return ({ w, ids }) => {
    const readRow = rowReader(w);
    return { y: Array.from(ids.data).flatMap((id) => decoded(readRow(id), round)) };
  };
}

function lookUpCodes(round: Round): VariantFor<Embedding>['compute'] {
  return ({ w, ids }) => ({ y: Array.from(ids.data).flatMap((id) => scaledValues(codedRow(w, id), round)) });
}

export const matvecVariants = [...Object.values(DOTS), ...Object.values<CodedWay>(CODED_WAYS).map(ofCodes)].map(
  productWith,
);
export const matmulVariants = [DOTS.fusedBackwards, DOTS.tensorCore, DOTS.allF16, DOTS.q8].map(productWith);
export const groupedVariants = [DOTS.groupByGroup, DOTS.bf16Operands].map(productWith);
export const expertVariants = [DOTS.offsetsApart, DOTS.q8Long, ofCodes(CODED_WAYS.tensorCore)].map(productWith);
export const embeddingVariants: VariantFor<Embedding>[] = [
  { name: 'offset-added-last', compute: lookUp(f32) },
  { name: 'decoded-in-f16', precision: { operands: 'f16' }, compute: lookUp(f16) },
  { name: 'scales-multiplied-first', accepts: ONLY_SCALED, compute: lookUpCodes(f32) },
  { name: 'scales-in-bf16', accepts: ONLY_SCALED, precision: { operands: 'bf16' }, compute: lookUpCodes(bf16) },
];
