import type { VariantsByOp } from '../variants.ts';
import { gatedNormVariants, l2NormVariants, rmsNormVariants } from './norms.ts';

export const normalizeVariants: VariantsByOp = {
  rms_norm: rmsNormVariants,
  l2_norm: l2NormVariants,
  gated_norm: gatedNormVariants,
};
