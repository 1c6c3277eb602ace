/** The reference of expert_route. */
import type { Arithmetic, InputsOf, OutputsOf, Tensor } from '@opdiff/harness/spec';
import {
  bounded,
  exact,
  flushRadius,
  isHeldBy,
  operandRadius,
  operandRounding,
  QUOTIENT_ERROR,
  TINY,
  U,
  valuesOf,
  worstSumRadius,
} from '@opdiff/harness/spec';
import type { BoundedNumber } from '../bounded-number.ts';
import { rowOf } from '../rows.ts';
import { largest, nearestChoice, type Ranking } from './choice.ts';
import { withinBestGroups } from './expert-groups.ts';
import type { RouteOperands, RouteParams } from './expert-route.ts';
import { holdsEveryStep, rankingOf, scoresOf } from './expert-scores.ts';

/** The division; then an ulp each for adding eps, rounding the scale and multiplying by it. */
const SHARE_ERROR = QUOTIENT_ERROR + 6 * U;

/** Each score's share of the total. A share is largest when its own score is high and all others are low. */
function shares(chosen: readonly BoundedNumber[], p: RouteParams, arithmetic: Arithmetic): BoundedNumber[] {
  const values = Float64Array.from(chosen, ({ value }) => value);
  const total = values.reduce((sum, value) => sum + value, p.eps);
  const allRadii = chosen.reduce((sum, { radius }) => sum + radius, 0);
  const { relative, flushBelow } = operandRounding(arithmetic);
  // An eps that counts may be held in the declared format, and so may the sum with it.
  const ofEps = p.has_eps ? operandRadius(p.eps, arithmetic) / total + relative : 0;
  const ofTotal = holdsEveryStep(p.scoring) ? relative : 0;
  const rounding = SHARE_ERROR + relative + ofEps + ofTotal + worstSumRadius(values, arithmetic) / total;
  return chosen.map(({ value, radius }) => {
    const othersRadius = allRadii - radius;
    const highest = (value + radius) / (value + radius + Math.max(total - value - othersRadius, 0));
    const lowest = value > radius ? (value - radius) / (total - radius + othersRadius) : 0;
    const share = value / total;
    const error = Math.max(highest - share, share - lowest) + rounding * highest + TINY;
    return { value: share, radius: error + flushRadius(share, flushBelow, error) };
  });
}

/** Times the scale. A declared format may hold the scale and the product. */
function scaled({ value, radius }: BoundedNumber, p: RouteParams, arithmetic: Arithmetic): BoundedNumber {
  const { route_scale, renormalize, scoring } = p;
  const highest = route_scale * (value + radius);
  // A share has its f32 steps already.
  const inF32 = renormalize ? 0 : 4 * U * highest + TINY;
  const roundings = route_scale === 1 || !holdsEveryStep(scoring) ? 0 : isHeldBy('bf16', route_scale) ? 1 : 2;
  const held = roundings && roundings * operandRadius(highest, arithmetic, route_scale * radius);
  return { value: route_scale * value, radius: route_scale * radius + inF32 + held };
}

/** Settles one token's learned routing, given what the experts are ranked by. */
export type Chooser = (ranking: Ranking, token: number) => readonly number[];

/**
 * Takes the best of what `narrowed` leaves of a token's ranking; or, with `got`, the right choice nearest to the
 * kernel's.
 */
export function chooser(
  picks: number,
  got: Tensor | undefined,
  narrowed: (ranking: Ranking, got: readonly number[] | undefined) => Ranking,
): Chooser {
  const ids = got && valuesOf(got);
  return (all, token) => {
    const own = ids && [...rowOf(ids, token, picks)];
    const ranking = narrowed(all, own);
    return own ? nearestChoice(own, ranking) : largest(ranking.scores, picks, 'lowest');
  };
}

export function rightChooser(p: RouteParams, arithmetic: Arithmetic, got?: Tensor): Chooser {
  return chooser(p.picks, got, (ranking, own) => withinBestGroups(ranking, p, arithmetic, own));
}

export function route(
  inputs: InputsOf<RouteOperands>,
  p: RouteParams,
  arithmetic: Arithmetic,
  choose: Chooser,
): OutputsOf<RouteOperands> {
  const { tokens, experts, picks, scoring } = p;
  const { bias, table, token_ids } = inputs;
  const logits = valuesOf(inputs.logits);
  const ids = new Float64Array(tokens * picks);
  const weights = bounded(tokens * picks);
  for (let token = 0; token < tokens; token++) {
    const scores = scoresOf(rowOf(logits, token, experts), scoring, arithmetic);
    const chosen =
      table && token_ids
        ? [...table.data.subarray(token_ids.data[token] * picks, (token_ids.data[token] + 1) * picks)]
        : choose(rankingOf(scores, bias?.data, scoring, arithmetic), token);
    ids.set(chosen, token * picks);
    // A known fault may read a row of the table that holds poison.
    const own = chosen.map((expert) => scores[expert] ?? { value: Number.NaN, radius: 0 });
    for (const [slot, share] of (p.renormalize ? shares(own, p, arithmetic) : own).entries()) {
      const { value, radius } = scaled(share, p, arithmetic);
      weights.value[token * picks + slot] = value;
      weights.radius[token * picks + slot] = radius;
    }
  }
  return { ids: exact(ids), weights };
}
