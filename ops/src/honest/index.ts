import { attentionVariants } from './attention/index.ts';
import { blockVariants } from './blocks/index.ts';
import { linearVariants } from './linear/index.ts';
import { movementVariants } from './movement/index.ts';
import { normalizeVariants } from './normalize/index.ts';
import { pointwiseVariants } from './pointwise/index.ts';
import { recurrentVariants } from './recurrent/index.ts';
import { selectVariants } from './select/index.ts';
import type { VariantsByOp } from './variants.ts';

const OF_SINGLE_OPS: VariantsByOp = {
  ...attentionVariants,
  ...linearVariants,
  ...movementVariants,
  ...normalizeVariants,
  ...pointwiseVariants,
  ...recurrentVariants,
  ...selectVariants,
};

export const HONEST_VARIANTS: VariantsByOp = { ...OF_SINGLE_OPS, ...blockVariants(OF_SINGLE_OPS) };
