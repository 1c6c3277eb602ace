// What a user's own `OpSpec` is made of: the same helpers as ours, in three groups.
import {
  expError,
  inverseRootError,
  operandRadius,
  productRadius,
  quotientRadius,
  sigmoidRadius,
} from '@opdiff/harness/bounds/functions';
import { worstSumRadius } from '@opdiff/harness/bounds/sum';
import { U } from '@opdiff/harness/bounds/units';
import { choice, convention, flag, real, size } from '@opdiff/harness/params';
import { elements, integers, uniform, wideRange } from '@opdiff/harness/sources';

/** The kinds of param. */
export const param = { size, real, choice, flag, convention } as const;

/** Ways to fill an input. Each gives the same bytes on every machine. */
export const draw = { uniform, integers, wideRange, elements } as const;

/** How far an honest kernel may be from the truth, step by step. A `…Radius` is absolute and an `…Error` relative. */
export const bounds = {
  /** The relative error of one rounding to f32. */
  u: U,
  operandRadius,
  productRadius,
  quotientRadius,
  /** Of a sum in any order. It assumes nothing of the terms. */
  sumRadius: worstSumRadius,
  sigmoidRadius,
  expError,
  inverseRootError,
} as const;
