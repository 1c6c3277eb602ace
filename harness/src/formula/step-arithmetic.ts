/** Which of the declared formats each step of a formula computes in. */
import { type Arithmetic, coarsest, FULL_PRECISION, formatOf, sumFormatOf } from '../precision.ts';
import type { Role } from './roles.ts';
import { isSoftmaxProduct } from './softmax-product.ts';
import { inputsOf, type Step } from './step.ts';

/** A score, or what is made of the scores' exponentials. */
export function isOfSoftmax({ kind }: Step, { isScore }: Role): boolean {
  return isScore || kind === 'softmax' || kind === 'logsumexp';
}

function declaredFor(step: Step, role: Role, declared: Arithmetic): Arithmetic {
  // Errors that a later sum spreads over a whole row are no longer independent along it.
  const arithmetic = { ...declared, typical: declared.typical && role.isLastSum };
  if (role.isAngle) return { ...arithmetic, ...FULL_PRECISION };
  const [weights, activations, cache, attention] = (['weights', 'activations', 'cache', 'attention'] as const).map(
    (name) => formatOf(declared, name),
  );
  const computing = (
    operands: Arithmetic['operands'],
    sum: Parameters<typeof sumFormatOf>[1],
    matrices = operands,
  ): Arithmetic => ({
    ...arithmetic,
    operands,
    accumulate: sumFormatOf(declared, sum),
    weights: matrices === 'q8' ? 'f32' : matrices,
  });

  if (isSoftmaxProduct(step)) return computing(attention, 'value_sum', cache);
  if (role.isInAttention) return computing(attention, 'score_sum', cache);
  if (step.kind !== 'matmul') {
    return computing(isOfSoftmax(step, role) ? coarsest(activations, attention) : activations, 'row_sum');
  }
  const stored = step.args.flatMap(inputsOf);
  if (stored.some(({ isCache }) => isCache)) {
    return computing(coarsest(activations, attention), 'score_sum', cache);
  }
  const hasWeights = stored.some(({ isWeight }) => isWeight);
  return computing(activations, 'dot_sum', hasWeights ? weights : coarsest(weights, activations));
}

/** For a product, `weights` is the format of its matrices, and `operands` that of the vectors that they multiply. */
export function arithmeticOfStep(step: Step, role: Role, declared: Arithmetic): Arithmetic {
  const arithmetic = declaredFor(step, role, declared);
  const { heldIn = 'f32' } = step;
  if (heldIn === 'f32') return arithmetic;
  const { operands, weights = 'f32' } = arithmetic;
  return { ...arithmetic, operands: coarsest(operands, heldIn), weights: coarsest(weights, heldIn) };
}
