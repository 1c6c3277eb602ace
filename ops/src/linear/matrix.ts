/** What the ops that read a weight matrix have in common. */
import { SCALED_WEIGHT_TYPES } from '@opdiff/harness/quant/scaled-formats';
import {
  BLOCKS,
  CONVENTIONS,
  convention,
  FormulaSpec,
  type ParamsOf,
  roundUp,
  size,
  WEIGHT_TYPES,
} from '@opdiff/harness/spec';

export const MATRIX_PARAMS = {
  rows: size('rows of the weight matrix', { default: 17, drawUpTo: 300, typical: [512, 1024, 2048], largest: 262_144 }),
  cols: size('columns of the weight matrix', { default: 256, drawUpTo: 2100, typical: [1024, 2048, 4096] }),
  w_type: convention('the format of the weight matrix, which says what scale operands come with it', [
    ...WEIGHT_TYPES,
    ...SCALED_WEIGHT_TYPES,
  ]),
  act_type: CONVENTIONS.act_type,
};

export const TOKENS = size('tokens', { default: 3, drawUpTo: 40, typical: [1, 8, 32] });

const DOT_BOUND =
  'zero where every summation order is exact; 4√n·u·(|Σt| + ‖t‖₂) for independent draws; else 2·n·u·P, with P the ' +
  'larger of the positive and the negative total; plus what the declared precision does to the operands. A bias is one ' +
  "more term, and the product may be rounded to the output's type before it is added";

export const SHORT_SUM_BOUND =
  'zero where every summation order is exact; else 2·n·u·P for n products, with P the larger of their positive and ' +
  'their negative total; plus what the declared precision does to the operands';

export type MatrixParams = ParamsOf<typeof MATRIX_PARAMS>;

export function wholeBlocks({ cols, w_type }: MatrixParams): { cols?: number } {
  const whole = roundUp(cols, BLOCKS[w_type].elements);
  return whole === cols ? {} : { cols: whole };
}

/** A product of the weights `w` and the activations `x`. Its families, cases, faults and variants know quant types. */
export abstract class MatrixSpec extends FormulaSpec {
  override readonly bound = DOT_BOUND;
  override readonly derives = [];

  override repair(params: MatrixParams): Partial<MatrixParams> {
    return wholeBlocks(params);
  }
}
