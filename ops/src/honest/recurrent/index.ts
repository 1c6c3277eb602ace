import type { VariantsByOp } from '../variants.ts';
import { deltaGatesVariants } from './delta-gates.ts';
import { deltaRuleVariants } from './gated-delta-rule.ts';
import { hyperWeightsVariants } from './hyper-weights.ts';
import { kvCompressVariants } from './kv-compress.ts';

export const recurrentVariants: VariantsByOp = {
  delta_gates: deltaGatesVariants,
  gated_delta_rule: deltaRuleVariants,
  kv_compress: kvCompressVariants,
  hyper_weights: hyperWeightsVariants,
};
