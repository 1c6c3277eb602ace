import { f32, type Round, reversed } from '@opdiff/harness/simulate/arithmetic';
import { roundTo, type VariantOf, valuesOf } from '@opdiff/harness/spec';
import { type GateFunctions, looseGates, STABLE_GATES } from '../gates.honest.ts';
import type { RouteOperands, RouteParams } from './expert-route.ts';

type Variant = VariantOf<RouteParams, RouteOperands>;

/** Learned ids come weakest first, and the highest index wins a tie. */
function router(gates: GateFunctions, round: Round): Variant['compute'] {
  const root = (x: number): number => (x === 0 ? 0 : gates.divide(1, gates.inverseSqrt(x)));
  return ({ logits, bias, table, token_ids }, { tokens, experts, picks, route_scale }) => {
    const allScores = valuesOf(logits).map((logit) => round(root(gates.softplus(round(logit)))));
    const ids: number[] = [];
    const weights: number[] = [];
    for (let t = 0; t < tokens; t++) {
      const scores = allScores.subarray(t * experts, (t + 1) * experts);
      const biased = scores.map((score, expert) => f32(score + round(bias?.data[expert] ?? 0)));
      const chosen =
        table && token_ids
          ? Array.from({ length: picks }, (_, pick) => table.data[token_ids.data[t] * picks + pick])
          : [...biased.keys()].sort((a, b) => biased[a] - biased[b]).slice(-picks);
      const factor = gates.divide(f32(route_scale), f32(reversed(chosen.map((expert) => scores[expert])) + 1e-20));
      ids.push(...chosen);
      weights.push(...chosen.map((expert) => f32(scores[expert] * factor)));
    }
    return { ids, weights };
  };
}

export const expertRouteVariants: Variant[] = [
  { name: 'loose functions, too high', compute: router(looseGates(1), f32) },
  { name: 'loose functions, too low', compute: router(looseGates(-1), f32) },
  { name: 'scores in bf16', precision: { operands: 'bf16' }, compute: router(STABLE_GATES, (x) => roundTo('bf16', x)) },
];
