import type { VariantsByOp } from '../variants.ts';
import { activationVariants } from './activation.ts';
import { elementwiseVariants } from './elementwise.ts';
import { clampedSwigluVariants, siluMulVariants } from './swiglu.ts';

export const pointwiseVariants: VariantsByOp = {
  silu_mul: siluMulVariants,
  clamped_swiglu: clampedSwigluVariants,
  activation: activationVariants,
  elementwise: elementwiseVariants,
};
