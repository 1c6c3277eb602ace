import type { VariantsByOp } from '../variants.ts';

export const recurrentVariants: VariantsByOp = {};
