import type { VariantsByOp } from '../variants.ts';

export const selectVariants: VariantsByOp = {};
