import type { VariantsByOp } from '../variants.ts';

export const linearVariants: VariantsByOp = {};
