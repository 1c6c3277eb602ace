import type { VariantsByOp } from '../variants.ts';

export const pointwiseVariants: VariantsByOp = {};
