import type { VariantsByOp } from '../variants.ts';
import { pagedVariants, plainVariants, sparseVariants } from './attention.ts';
import { ropeVariants } from './rope.ts';
import { softmaxVariants } from './softmax.ts';

export const attentionVariants: VariantsByOp = {
  rope: ropeVariants,
  attention: plainVariants,
  sparse_attention: sparseVariants,
  paged_attention: pagedVariants,
  softmax: softmaxVariants,
};
