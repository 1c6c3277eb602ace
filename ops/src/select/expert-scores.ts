/** A router's scores, and what it ranks the experts by. */
import type { Arithmetic } from '@opdiff/harness/spec';
import { operandRadius, ROOT_ERROR, softmaxWeights, TINY, weightRadius } from '@opdiff/harness/spec';
import { add, type BoundedNumber, operand, sigmoid, softplus } from '../bounded-number.ts';
import type { Ranking } from './choice.ts';

export const SCORINGS = ['sqrt_softplus', 'softmax', 'sigmoid'] as const;
type Scoring = (typeof SCORINGS)[number];

/** Every lower logit, −∞ too, has the same score: zero. In a softmax, that takes another logit near zero. */
export const SCORELESS = -1024;

/**
 * Whether a declared format may hold the biased scores, the total and the scaled weights too, as in PyTorch's bf16.
 * DeepSeek-V4's router keeps those in f32.
 */
export function holdsEveryStep(scoring: Scoring): boolean {
  return scoring !== 'sqrt_softplus';
}

export interface Score extends BoundedNumber {
  /** The radius without the error of a softmax's total, which scales all scores alike and so keeps their order. */
  readonly ownRadius?: number;
}

function rootOfSoftplus(logit: number, arithmetic: Arithmetic): BoundedNumber {
  const square = softplus(operand(Math.max(logit, SCORELESS), arithmetic));
  const value = Math.sqrt(square.value);
  const highest = Math.sqrt(square.value + square.radius);
  const lowest = Math.sqrt(Math.max(square.value - square.radius, 0));
  return {
    value,
    radius:
      Math.max(highest - value, value - lowest) +
      ROOT_ERROR * highest +
      operandRadius(highest, arithmetic, highest - lowest),
  };
}

function probabilities(logits: Float64Array, arithmetic: Arithmetic): Score[] {
  const logitRadii = logits.map((logit) => operandRadius(logit, arithmetic));
  const softmax = softmaxWeights(logits, logitRadii, arithmetic);
  return Array.from(softmax.weights, (value, expert) => {
    // No probability is off by more than 1. The exponential and the quotient may each be held in a declared format.
    const held = (radius: number): number => radius + 2 * operandRadius(value + radius, arithmetic, 2 * radius);
    const radius = held(Math.min(weightRadius(softmax, expert), 1));
    return { value, radius, ownRadius: Math.min(held(softmax.radii[expert] + 2 * TINY), radius) };
  });
}

/** One token's scores. */
export function scoresOf(logits: Float64Array, scoring: Scoring, arithmetic: Arithmetic): Score[] {
  if (scoring === 'softmax') return probabilities(logits, arithmetic);
  if (scoring === 'sqrt_softplus') return Array.from(logits, (logit) => rootOfSoftplus(logit, arithmetic));
  return Array.from(logits, (logit) => sigmoid(operand(Math.max(logit, SCORELESS), arithmetic), arithmetic));
}

/** Ranks by score plus bias. */
export function rankingOf(
  scores: readonly Score[],
  bias: ArrayLike<number> | undefined,
  scoring: Scoring,
  arithmetic: Arithmetic,
): Ranking {
  const ranked = scores.map((score, expert): BoundedNumber => {
    if (bias === undefined) return { value: score.value, radius: score.ownRadius ?? score.radius };
    const { value, radius } = add(score, operand(bias[expert], arithmetic));
    if (value === -Infinity) return { value, radius: 0 };
    return { value, radius: radius + (holdsEveryStep(scoring) ? operandRadius(value, arithmetic, radius) : 0) };
  });
  return {
    scores: Float64Array.from(ranked, ({ value }) => value),
    radiusAt: (expert) => ranked[expert].radius,
    ties: 'any',
  };
}
