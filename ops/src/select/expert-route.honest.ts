import { f32, inLanes, type Round, reversed } from '@opdiff/harness/simulate/arithmetic';
import { roundTo, type VariantOf, valuesOf } from '@opdiff/harness/spec';
import { type GateFunctions, looseGates, STABLE_GATES } from '../gates.honest.ts';
import { rowOf } from '../rows.ts';
import type { RouteOperands, RouteParams } from './expert-route.ts';
import { holdsEveryStep } from './expert-scores.ts';

type Variant = VariantOf<RouteParams, RouteOperands>;

/** The indices of the largest, weakest first. The highest index wins a tie. */
function best(scores: Float64Array, count: number): number[] {
  return [...scores.keys()].sort((a, b) => scores[a] - scores[b] || a - b).slice(-count);
}

function softmax(logits: Float64Array, gates: GateFunctions, round: Round): Float64Array {
  const top = logits.reduce((a, b) => Math.max(a, b));
  const terms = logits.map((logit) => (logit === -Infinity ? 0 : round(gates.exp(round(logit - top)))));
  const total = inLanes(32)(terms);
  return terms.map((term) => round(gates.divide(term, total)));
}

function scored(logits: Float64Array, { scoring }: RouteParams, gates: GateFunctions, round: Round): Float64Array {
  if (scoring === 'softmax') return softmax(logits, gates, round);
  const root = (x: number): number => (x === 0 ? 0 : gates.divide(1, gates.inverseSqrt(x)));
  return logits.map((logit) => round(scoring === 'sigmoid' ? gates.sigmoid(logit) : root(gates.softplus(logit))));
}

/** As PyTorch code does it: the experts of the other groups are filled with −∞. */
function inBestGroups(biased: Float64Array, p: RouteParams, round: Round): Float64Array {
  if (p.grouping === 'none') return biased;
  const size = p.experts / p.groups;
  const scores = new Float64Array(p.groups).map((_, group) => {
    const sorted = rowOf(biased, group, size).toSorted();
    return p.grouping === 'best' ? sorted[size - 1] : round(sorted[size - 1] + sorted[size - 2]);
  });
  const kept = new Set(best(scores, p.groups_kept));
  return biased.map((score, expert) => (kept.has(Math.floor(expert / size)) ? score : -Infinity));
}

function router(gates: GateFunctions, round: Round): Variant['compute'] {
  return ({ logits, bias, table, token_ids }, p) => {
    const { tokens, experts, picks, route_scale } = p;
    const allLogits = valuesOf(logits).map(round);
    const roundLater = holdsEveryStep(p.scoring) ? round : f32;
    const ids: number[] = [];
    const weights: number[] = [];
    for (let t = 0; t < tokens; t++) {
      const scores = scored(rowOf(allLogits, t, experts), p, gates, round);
      const biased = scores.map((score, expert) => roundLater(score + round(bias?.data[expert] ?? 0)));
      const chosen =
        table && token_ids
          ? Array.from({ length: picks }, (_, pick) => table.data[token_ids.data[t] * picks + pick])
          : best(inBestGroups(biased, p, round), picks);
      const total = f32(roundLater(reversed(chosen.map((expert) => scores[expert]))) + f32(p.eps));
      const shareOf = (score: number): number => (p.renormalize ? roundLater(gates.divide(score, total)) : score);
      ids.push(...chosen);
      weights.push(...chosen.map((expert) => roundLater(shareOf(scores[expert]) * roundLater(route_scale))));
    }
    return { ids, weights };
  };
}

/** As gpt-oss does: the largest logits, and then a softmax over those alone. */
function logitsFirst(gates: GateFunctions, round: Round): Pick<Variant, 'accepts' | 'compute'> {
  return {
    accepts: { scoring: ['softmax'], has_bias: [false], renormalize: [true], has_eps: [false], grouping: ['none'] },
    compute: ({ logits }, { tokens, experts, picks, route_scale }) => {
      const allLogits = valuesOf(logits).map(round);
      const rows = Array.from({ length: tokens }, (_, t) => rowOf(allLogits, t, experts));
      const ids = rows.map((row) => best(row, picks));
      const shares = rows.flatMap((row, t) => [
        ...softmax(
          Float64Array.from(ids[t], (id) => row[id]),
          gates,
          round,
        ),
      ]);
      return { ids: ids.flat(), weights: shares.map((share) => f32(route_scale * share)) };
    },
  };
}

const toBf16: Round = (x) => roundTo('bf16', x);
const toF16: Round = (x) => roundTo('f16', x);

export const expertRouteVariants: Variant[] = [
  { name: 'loose functions, too high', compute: router(looseGates(1), f32) },
  { name: 'loose functions, too low', compute: router(looseGates(-1), f32) },
  { name: 'sigmoid by tanh', compute: router(STABLE_GATES, f32) },
  { name: 'scores in bf16', precision: { operands: 'bf16' }, compute: router(STABLE_GATES, toBf16) },
  { name: 'scores in f16', precision: { operands: 'f16' }, compute: router(looseGates(1), toF16) },
  { name: 'softmax of the chosen logits', ...logitsFirst(looseGates(-1), f32) },
  {
    name: 'softmax of the chosen logits, in bf16',
    precision: { operands: 'bf16' },
    ...logitsFirst(STABLE_GATES, toBf16),
  },
];
