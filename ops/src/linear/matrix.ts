/** What the ops that read a weight matrix have in common. */
import { BLOCKS, CONVENTIONS, type FloatType, roundUp, size, type WeightType } from '@opdiff/harness/spec';

export const MATRIX_PARAMS = {
  rows: size('rows of the weight matrix', { default: 17, drawUpTo: 300, typical: [512, 1024, 2048] }),
  cols: size('columns of the weight matrix', { default: 256, drawUpTo: 2100, typical: [1024, 2048, 4096] }),
  w_type: CONVENTIONS.w_type,
  act_type: CONVENTIONS.act_type,
};

export const TOKENS = size('tokens', { default: 3, drawUpTo: 40, typical: [1, 8, 32] });

export const DOT_BOUND =
  'zero where every summation order is exact; 4√n·u·(|Σt| + ‖t‖₂) for independent draws; else 2·n·u·P, with P the ' +
  'larger of the positive and the negative total; plus what the declared precision does to the operands';

export const SHORT_SUM_BOUND =
  'zero where every summation order is exact; else 2·n·u·P for n products, with P the larger of their positive and ' +
  'their negative total; plus what the declared precision does to the operands';

export interface MatrixParams {
  readonly rows: number;
  readonly cols: number;
  readonly w_type: WeightType;
  readonly act_type: FloatType;
}

export function wholeBlocks({ cols, w_type }: MatrixParams): { cols?: number } {
  const whole = roundUp(cols, BLOCKS[w_type].elements);
  return whole === cols ? {} : { cols: whole };
}
