import type { VariantsByOp } from '../variants.ts';

export const normalizeVariants: VariantsByOp = {};
