/** The merge of partial results, in pieces that a known fault can change. */
import { type FormulaInputs, type FormulaParams, type FormulaTensor, safeSoftmax } from '@opdiff/harness/spec';
import type { MergeAttention } from './merge.ts';

export type MergeInputs = FormulaInputs<MergeAttention>;
export type MergeParams = FormulaParams<MergeAttention>;
export type Merged = { y: FormulaTensor; lse?: FormulaTensor };

/** The parts' natural log-sum-exps, as [tokens, heads, parts]. */
export function scoresOf({ part_lse }: MergeInputs, { lse_base }: MergeParams): FormulaTensor {
  const scores = part_lse.permute(1, 2, 0);
  return lse_base === 'e' ? scores : scores.mul(Math.LN2);
}

export function weighted(weights: FormulaTensor, { part_y }: MergeInputs): FormulaTensor {
  return weights
    .unsqueeze(-2)
    .matmul(part_y.permute(1, 2, 0, 3))
    .squeeze(-2);
}

/** The output `lse`, from a natural logarithm. */
export function asOutput(lse: FormulaTensor, { has_lse, lse_base }: MergeParams): FormulaTensor | undefined {
  if (!has_lse) return undefined;
  return lse_base === 'e' ? lse : lse.mul(Math.LOG2E);
}

export function merged(inputs: MergeInputs, params: MergeParams, scores = scoresOf(inputs, params)): Merged {
  return { y: weighted(safeSoftmax(scores), inputs), lse: asOutput(scores.logsumexp(-1), params) };
}
