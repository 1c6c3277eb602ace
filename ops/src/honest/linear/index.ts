import type { VariantsByOp } from '../variants.ts';
import { embeddingVariants, expertVariants, groupedVariants, matmulVariants, matvecVariants } from './products.ts';
import { hyperMixVariants, shortConvVariants, weightedSumVariants } from './short-sums.ts';

export const linearVariants: VariantsByOp = {
  matvec: matvecVariants,
  matmul: matmulVariants,
  grouped_matmul: groupedVariants,
  expert_matmul: expertVariants,
  embedding: embeddingVariants,
  weighted_sum: weightedSumVariants,
  hyper_mix: hyperMixVariants,
  short_conv: shortConvVariants,
};
