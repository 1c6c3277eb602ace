import type { VariantsByOp } from '../variants.ts';

export const movementVariants: VariantsByOp = {};
