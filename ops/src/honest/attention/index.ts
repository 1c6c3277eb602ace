import type { VariantsByOp } from '../variants.ts';

export const attentionVariants: VariantsByOp = {};
