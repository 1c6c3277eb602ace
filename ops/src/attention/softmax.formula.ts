/** The softmax, in pieces that a known fault can change. */
import { cat, type FormulaInputs, type FormulaTensor, safeSoftmax } from '@opdiff/harness/spec';
import type { Softmax } from './softmax.ts';

type Inputs = FormulaInputs<Softmax>;

export function scoresOf({ x, mask }: Inputs, scale: number): FormulaTensor {
  return mask === undefined ? x.mul(scale) : x.mul(scale).add(mask);
}

/** A sink is one more score, whose weight is not stored. */
export function weightsOf(scores: FormulaTensor, { mask, sinks }: Inputs): FormulaTensor {
  if (sinks === undefined) return mask === undefined ? scores.softmax(-1) : safeSoftmax(scores);
  return safeSoftmax(cat([scores, sinks.unsqueeze(-1)], -1)).narrow(-1, 0, scores.shape[1]);
}
