/** The radius of one dot product: t are its products, n their count, and u the roundoff of its accumulator. */
import { type FloatType, FORMATS } from '../dtype.ts';
import { type Arithmetic, formatOf, type OperandFormat } from '../precision.ts';
import { countTerms, isExact } from './dot-exact.ts';
import type { InputVector, WeightRow } from './dot-factors.ts';
import type { Totals } from './dot-totals.ts';
import { accumulatorError } from './functions.ts';
import {
  flushRadius,
  operandRounding,
  type Rounding,
  roundingFactor,
  roundingTo,
  spreadOfRoundings,
  spreadOfSigns,
  sumsFlushBelow,
  TINY,
  truncatesSums,
  U,
} from './units.ts';

/** The terms that a kernel may add up. With weight offsets they are scale·code·x and offset·x, not their sum t. */
export class Terms {
  /** Σt */
  sum = Number.NaN;
  /** The total of their sizes. */
  size = Number.NaN;
  /** P, the larger of the positive and the negative total: no partial sum is larger. */
  reach = Number.NaN;
  /** How large partial sums get if the terms are independent draws: |Σt| + ‖t‖₂. */
  likelyReach = Number.NaN;
  /** ‖t‖₂, with the terms of the offsets, and with their sums by group. */
  spread = Number.NaN;
  /** |Σt|, with the offsets' own total. */
  total = Number.NaN;

  /** As scale·code·x = t − offset·x, the offset terms count twice in each size, and once in each one-signed total. */
  set({ sum, size, squares }: Totals, offsetSum = 0, offsetSize = 0, offsetSquares = 0): this {
    const norm = Math.sqrt(squares);
    const offsetNorm = Math.sqrt(offsetSquares);
    this.sum = sum;
    this.size = size + 2 * offsetSize;
    this.reach = (size + Math.abs(sum)) / 2 + offsetSize;
    this.likelyReach = Math.abs(sum) + norm + Math.abs(offsetSum) + offsetNorm;
    this.spread = norm + 2 * offsetNorm;
    this.total = Math.abs(sum) + 2 * Math.abs(offsetSum);
    return this;
  }
}

/** A quantized term meets four more roundings: by the group's scale, the block's, the minimum's, and in the merge. */
const DEQUANT_ROUNDINGS = 4;
/** Decoding in a narrow format rounds the scale, its product with the code, and the sum with the offset. */
export const DECODE_ROUNDINGS = 3;
/** A q8 step comes from a division, good to 2.5 ulp or 5u, and is multiplied in twice at most. */
const STEP_ERROR = 7 * U;

/** What the radius needs of the declared arithmetic. It is looked up once for all the products of a matrix. */
export class DotRule {
  readonly arithmetic: Arithmetic;
  readonly independent: boolean;
  readonly truncates: boolean;
  readonly accumulator: (typeof FORMATS)[FloatType];
  readonly accumulate: FloatType;
  readonly ofSums: number;
  readonly sumsFlushBelow: number;
  readonly deviations: number;
  readonly spreadOfRoundings: number;
  readonly weights: OperandFormat;
  readonly inputs: OperandFormat;
  readonly ofWeights: Rounding;
  readonly ofInputs: Rounding;

  constructor(arithmetic: Arithmetic) {
    this.arithmetic = arithmetic;
    this.independent = arithmetic.independent;
    this.truncates = truncatesSums(arithmetic);
    this.accumulate = arithmetic.accumulate;
    this.accumulator = FORMATS[arithmetic.accumulate];
    this.ofSums = accumulatorError(arithmetic);
    this.sumsFlushBelow = sumsFlushBelow(arithmetic);
    this.deviations = arithmetic.typical && arithmetic.accumulate !== 'f32' ? 1 : 4;
    this.spreadOfRoundings = spreadOfRoundings(arithmetic);
    this.weights = formatOf(arithmetic, 'weights');
    this.inputs = arithmetic.operands;
    this.ofWeights = roundingTo(this.weights, arithmetic);
    this.ofInputs = operandRounding(arithmetic);
  }
}

/**
 * What one relative rounding of every term is a share of. Those of independent draws cancel, but for what they have in
 * common, as under truncation or a shared scale: that is a share of the total.
 */
function roundedSize({ size, spread, total }: Terms, rule: DotRule): number {
  return rule.independent ? Math.min(size, rule.spreadOfRoundings * spread + total) : size;
}

/**
 * For any terms: n − 1 additions err by u·P each, and the products by 2u·P together. Truncation doubles that, to
 * 2(n + 1)·u·P. Rounding to nearest gets 2·n·u·P, which also covers twice the terms, as with offsets.
 */
function worstRadius({ reach }: Terms, count: number, roundoff: number, rule: DotRule): number {
  return 2 * (rule.truncates ? count + 1 : count) * roundoff * reach;
}

/** For independent draws: errors of either sign add up like √n, and those of truncation like n. */
function likelyRadius(terms: Terms, count: number, roundoff: number, rule: DotRule): number {
  const roundings = rule.deviations * Math.sqrt(count) + (rule.truncates ? 2 * count : 0);
  // A sum of like signs grows until its spacing nears the mean term. Small terms then round away, always downward,
  // and the share that is lost grows as the square of that nearness.
  const nearness = (count * roundoff * Math.abs(terms.sum)) / terms.size;
  return roundings * roundoff * terms.likelyReach + 2 * nearness * nearness * Math.abs(terms.sum);
}

function summationRadius(terms: Terms, row: WeightRow, vector: InputVector, rule: DotRule): number {
  const { accumulate, independent } = rule;
  const { roundoff } = rule.accumulator;
  // Only a narrow accumulator is worth a pass that leaves out the zeros of the row as well.
  const count = accumulate === 'f32' ? vector.sizes.nonzeros : countTerms(row, vector);
  const worst =
    worstRadius(terms, count, roundoff, rule) + (row.quantized ? DEQUANT_ROUNDINGS * rule.ofSums * terms.size : 0);
  const rounding = independent ? Math.min(worst, likelyRadius(terms, count, roundoff, rule)) : worst;
  // Each product and each sum may be flushed, or in f16 be rounded on the grid of its subnormals.
  const underflow = 2 * count * (accumulate === 'f16' ? 2 ** -24 : TINY);
  // As in `underflowRadius`, no term is flushed twice. With offsets there are twice as many.
  const flushed = Math.min(terms.size, (row.groupSize > 0 ? 2 : 1) * count * rule.sumsFlushBelow);
  return rounding + underflow + flushed;
}

/** What a flush may take from a weight: itself, or with an offset either part or their rounded sum. */
export function weightFlushRadius(row: WeightRow, index: number, { relative, flushBelow }: Rounding): number {
  const weight = row.values[index];
  const offset = row.offsetAt(index);
  const decoding = row.quantized ? DECODE_ROUNDINGS * relative * row.sizeAt(index) : 0;
  const parts = offset === 0 ? 0 : flushRadius(weight - offset, flushBelow, decoding) + flushRadius(offset, flushBelow);
  return parts + flushRadius(weight, flushBelow, decoding);
}

/** A flushed operand takes its product with it. A block's scale is no operand: to lose that is to lose the block. */
function flushedProducts(row: WeightRow, vector: InputVector, ofWeights: Rounding, ofInputs: Rounding): number {
  const { values } = vector;
  const isFlushed = (i: number): boolean => Math.abs(values[i]) < ofInputs.flushBelow;
  vector.flushable ??= vector.placesWhere((i) => values[i] !== 0 && isFlushed(i));
  row.flushable ??= row.placesWhere((i) => weightFlushRadius(row, i, ofWeights) > 0);
  let lost = 0;
  for (const i of vector.flushable) lost += Math.abs(values[i]) * row.sizeAt(i);
  for (const i of row.flushable) if (!isFlushed(i)) lost += Math.abs(values[i]) * weightFlushRadius(row, i, ofWeights);
  return lost;
}

/**
 * An operand is rounded if its declared format lacks it, or flushed if it is subnormal in f32. Where neither is rounded,
 * their product still may be, which is one of the `leastRoundings`.
 */
function operandsRadius(
  terms: Terms,
  row: WeightRow,
  vector: InputVector,
  rule: DotRule,
  leastRoundings: number,
): number {
  const { ofWeights, ofInputs } = rule;
  const underflow = (ofWeights.floor + TINY) * vector.sizes.total;
  const flushedInputs =
    ofInputs.floor > 0 || vector.sizes.smallest < TINY ? (ofInputs.floor + TINY) * row.sizes.total : 0;
  if (ofWeights.relative + ofInputs.relative === 0) return underflow + flushedInputs;

  const weightRoundings = row.quantized ? DECODE_ROUNDINGS : Number(!row.isHeldBy(rule.weights));
  const inputRoundings = Number(!vector.isHeldBy(rule.inputs));
  const loaded = weightRoundings * ofWeights.relative + inputRoundings * ofInputs.relative;
  const relative = Math.max(loaded, leastRoundings * ofInputs.relative);
  // To second order.
  const rounded = relative * (1 + relative) * roundedSize(terms, rule);
  const flushes = ofWeights.flushBelow + ofInputs.flushBelow > 0;
  return rounded + underflow + flushedInputs + (flushes ? flushedProducts(row, vector, ofWeights, ofInputs) : 0);
}

/** Each input moves to a code, and the step by one f16 rounding. */
function q8Radius(terms: Terms, { size: moved, squares }: Totals, rule: DotRule): number {
  const ofCodes = rule.independent ? Math.min(moved, spreadOfSigns(rule.arithmetic) * Math.sqrt(squares)) : moved;
  const stepError = roundingFactor(rule.arithmetic) * STEP_ERROR + roundingTo('f16', rule.arithmetic).relative;
  return ofCodes + stepError * roundedSize(terms, rule);
}

/**
 * With `movedFactors`, a kernel may first multiply that many of the operands by some number, and round them again.
 * `codeErrors` are the totals of what 8-bit blocks do to each term, if the kernel makes them.
 */
export function dotRadius(
  terms: Terms,
  row: WeightRow,
  vector: InputVector,
  rule: DotRule,
  movedFactors = 0,
  codeErrors?: Totals,
): number {
  if (terms.size === 0) return 0;
  if (terms.reach > rule.accumulator.largest) return Infinity;
  // An exact sum is an f32, which rules out most at once.
  if (
    movedFactors === 0 &&
    Math.fround(terms.sum) === terms.sum &&
    isExact(row, vector, terms.reach, rule.arithmetic)
  ) {
    if (codeErrors === undefined) return 0;
    // A loose division leaves the step just off its power of two, and then f32 sums round after all.
    // A GPU may also take that step on to the next f16, where rounding to nearest would bring it back.
    const stepError = STEP_ERROR + (rule.arithmetic.looseF16 ? roundingTo('f16', rule.arithmetic).relative : 0);
    return stepError * terms.size + worstRadius(terms, countTerms(row, vector), U, rule);
  }
  const ofOperands = operandsRadius(terms, row, vector, rule, Math.max(movedFactors, 1));
  const radius = summationRadius(terms, row, vector, rule) + ofOperands;
  return codeErrors === undefined ? radius : radius + q8Radius(terms, codeErrors, rule);
}
