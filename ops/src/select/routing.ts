import type { Arithmetic, InputsOf, OutputsOf } from '@opdiff/harness/spec';
import {
  bounded,
  exact,
  flushRadius,
  operandRadius,
  operandRounding,
  QUOTIENT_ERROR,
  ROOT_ERROR,
  TINY,
  U,
  valuesOf,
  worstSumRadius,
} from '@opdiff/harness/spec';
import { add, type BoundedNumber, operand, softplus } from '../bounded-number.ts';
import { rowOf } from '../rows.ts';
import type { Ranking } from './choice.ts';
import type { RouteOperands, RouteParams } from './expert-route.ts';

/** Keeps the weights finite when every chosen score is zero. */
const TOTAL_FLOOR = 1e-20;
/** The division; then an ulp each for adding the floor, rounding the scale and multiplying by it. */
const SHARE_ERROR = QUOTIENT_ERROR + 6 * U;

/** Every lower logit, −∞ too, has the same score: zero. */
export const SCORELESS = -1024;

function affinity(logit: number, arithmetic: Arithmetic): BoundedNumber {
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

/** Each score's share of the total. A share is largest when its own score is high and all others are low. */
function shares(chosen: readonly BoundedNumber[], arithmetic: Arithmetic): BoundedNumber[] {
  const values = Float64Array.from(chosen, ({ value }) => value);
  const total = values.reduce((sum, value) => sum + value, TOTAL_FLOOR);
  const allRadii = chosen.reduce((sum, { radius }) => sum + radius, 0);
  const { relative, flushBelow } = operandRounding(arithmetic);
  const rounding = SHARE_ERROR + relative + worstSumRadius(values, arithmetic) / total;
  return chosen.map(({ value, radius }) => {
    const othersRadius = allRadii - radius;
    const highest = (value + radius) / (value + radius + Math.max(total - value - othersRadius, 0));
    const lowest = Math.max(value - radius, 0) / (total + Math.max(-value, -radius) + othersRadius);
    const share = value / total;
    const error = Math.max(highest - share, share - lowest) + rounding * highest + TINY;
    return { value: share, radius: error + flushRadius(share, flushBelow, error) };
  });
}

/** Routes each token. `choose` settles learned routing, given the biased scores. */
export function route(
  inputs: InputsOf<RouteOperands>,
  { tokens, experts, picks, route_scale }: RouteParams,
  arithmetic: Arithmetic,
  choose: (ranking: Ranking, token: number) => readonly number[],
): OutputsOf<RouteOperands> {
  const logits = valuesOf(inputs.logits);
  const { bias, table, token_ids } = inputs;
  const idsOf = (scores: readonly BoundedNumber[], token: number): readonly number[] => {
    if (table && token_ids) {
      const start = token_ids.data[token] * picks;
      return [...table.data.subarray(start, start + picks)];
    }
    const biased = scores.map((score, expert) => add(score, operand(bias?.data[expert] ?? 0, arithmetic)));
    const radiusAt = (expert: number): number => (biased[expert].value === -Infinity ? 0 : biased[expert].radius);
    return choose({ scores: Float64Array.from(biased, ({ value }) => value), radiusAt, ties: 'any' }, token);
  };
  const ids = new Float64Array(tokens * picks);
  const weights = bounded(tokens * picks);
  for (let token = 0; token < tokens; token++) {
    const scores = Array.from(rowOf(logits, token, experts), (logit) => affinity(logit, arithmetic));
    const chosen = idsOf(scores, token);
    ids.set(chosen, token * picks);
    // A known fault may read a row of the table that holds poison.
    const chosenScores = chosen.map((expert) => scores[expert] ?? { value: Number.NaN, radius: 0 });
    for (const [slot, share] of shares(chosenScores, arithmetic).entries()) {
      weights.value[token * picks + slot] = route_scale * share.value;
      weights.radius[token * picks + slot] = route_scale * share.radius;
    }
  }
  return { ids: exact(ids), weights };
}
