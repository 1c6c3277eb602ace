import type { FaultContext, FaultOf, InputsOf, OutputsOf } from '@opdiff/harness/spec';
import {
  EXP_OVERFLOW,
  EXP_UNDERFLOW,
  exact,
  mapValues,
  softplus,
  tensorOfValues,
  VALUES_ONLY,
  valuesOf,
} from '@opdiff/harness/spec';
import { withChanged } from '../fault-tools.ts';
import { rowOf } from '../rows.ts';
import { groupFaults } from './expert-groups.faults.ts';
import type { RouteOperands, RouteParams } from './expert-route.ts';
import { scoresOf } from './expert-scores.ts';
import { route } from './routing.ts';

type Outputs = OutputsOf<RouteOperands>;
type Context = FaultContext<RouteParams, InputsOf<RouteOperands>, Outputs>;
type RouteFault = FaultOf<RouteParams, RouteOperands>;

/** The logit whose √softplus is this one's softplus. */
function unrooted(logit: number): number {
  return softplus(logit) ** 2 + Math.log(-Math.expm1(-(softplus(logit) ** 2)));
}

/** The outputs under other params. Nothing if the case has those already. */
function under(change: Partial<RouteParams>): RouteFault['outputs'] {
  return ({ params, reference }) =>
    Object.entries(change).every(([name, value]) => Reflect.get(params, name) === value)
      ? undefined
      : reference({ params: change });
}

/** The right experts, with weights from other terms or another divisor, and the right weights' radii in proportion. */
function reweighted(
  context: Context,
  termOf: (score: number, expert: number) => number,
  divisorOf: (sum: number) => number,
): Outputs {
  const { tokens, experts, picks, route_scale, scoring, renormalize } = context.params;
  const logits = valuesOf(context.inputs.logits);
  const { ids, weights } = context.reference();
  const value = new Float64Array(tokens * picks);
  for (let token = 0; token < tokens; token++) {
    const scores = scoresOf(rowOf(logits, token, experts), scoring, VALUES_ONLY);
    const terms = rowOf(ids.value, token, picks).map((expert) => termOf(scores[expert].value, expert));
    const total = renormalize ? divisorOf(terms.reduce((sum, term) => sum + term)) : 1;
    for (let slot = 0; slot < picks; slot++) value[token * picks + slot] = (route_scale * terms[slot]) / total;
  }
  const radius = weights.radius?.map(
    (right, i) => right * Math.max(1, Math.abs(value[i]) / (weights.value[i] + right)),
  );
  return { ids, weights: { value, radius } };
}

export const expertRouteFaults: RouteFault[] = [
  {
    name: 'bias-ignored',
    class: 'selection',
    looksLike: 'experts are chosen without the bias',
    outputs: withChanged('bias', () => 0),
  },
  {
    name: 'bias-in-weights',
    class: 'selection',
    looksLike: 'the selection bias is left in the weights',
    outputs: (context) => {
      const { bias } = context.inputs;
      return (
        bias &&
        reweighted(
          context,
          (score, expert) => score + bias.data[expert],
          (sum) => sum + context.params.eps,
        )
      );
    },
  },
  {
    name: 'bias-before-scoring',
    class: 'selection',
    looksLike: 'the selection bias is added to the logits, not to the scores',
    outputs: ({ inputs, params, arithmetic, reference }) => {
      const { bias } = inputs;
      if (bias === undefined) return undefined;
      const logits = mapValues(inputs.logits, (logit, i) => logit + bias.data[i % params.experts]);
      const { ids } = reference({ inputs: { logits, bias: undefined } });
      return route(inputs, params, arithmetic, (_, token) => [...rowOf(ids.value, token, params.picks)]);
    },
  },
  {
    name: 'weights-not-normalized',
    class: 'formula',
    looksLike: 'the weights are not divided by their sum',
    outputs: under({ renormalize: false }),
  },
  {
    name: 'always-renormalized',
    class: 'param ignored',
    looksLike: 'the weights are divided by their sum even so, as by a softmax over the chosen experts alone',
    outputs: under({ renormalize: true }),
  },
  {
    name: 'scale-left-out',
    class: 'param ignored',
    looksLike: 'route_scale is left out, or is applied before the division by the sum',
    outputs: under({ route_scale: 1 }),
  },
  {
    name: 'eps-as-floor',
    class: 'formula',
    looksLike: 'the divisor is max(sum, eps), not sum + eps',
    outputs: (context) => {
      const { has_eps, eps } = context.params;
      return has_eps
        ? reweighted(
            context,
            (score) => score,
            (sum) => Math.max(sum, eps),
          )
        : undefined;
    },
  },
  {
    name: 'root-left-out',
    class: 'formula',
    looksLike: 'scores are softplus(logits), without the square root',
    outputs: ({ inputs, params, reference }) =>
      params.scoring === 'sqrt_softplus'
        ? reference({ inputs: { logits: mapValues(inputs.logits, unrooted) } })
        : undefined,
  },
  {
    name: 'sigmoid-scores',
    class: 'formula',
    looksLike: 'scores are σ(logits), as in DeepSeek-V3',
    outputs: under({ scoring: 'sigmoid' }),
  },
  {
    name: 'softmax-scores',
    class: 'formula',
    looksLike: 'scores are softmax(logits), as in Qwen3-MoE',
    outputs: under({ scoring: 'softmax' }),
  },
  {
    name: 'scoring-ignored',
    class: 'param ignored',
    looksLike: 'scores are √softplus(logits), whatever the scoring',
    outputs: under({ scoring: 'sqrt_softplus' }),
  },
  {
    name: 'softmax-without-maximum',
    class: 'exponential overflow',
    looksLike: "the softmax does not take the row's maximum off, so its exponentials overflow or all vanish",
    outputs: ({ inputs, params: { experts, picks, scoring }, got, reference }) => {
      if (scoring !== 'softmax') return undefined;
      const logits = valuesOf(inputs.logits);
      const isLost = (slot: number): boolean => {
        const row = rowOf(logits, Math.floor(slot / picks), experts);
        return row.some((logit) => logit > EXP_OVERFLOW) || row.every((logit) => logit < EXP_UNDERFLOW);
      };
      const { ids, weights } = reference();
      // A ranking of NaNs may come out any way.
      const chosen = ids.value.map((id, slot) => (got && isLost(slot) ? got.ids.data[slot] : id));
      const value = weights.value.map((weight, slot) => (isLost(slot) ? Number.NaN : weight));
      return { ids: exact(chosen), weights: { ...weights, value } };
    },
  },
  {
    name: 'softplus-overflows',
    class: 'exponential overflow',
    looksLike: 'softplus is ln(1 + eˣ) at any x, which overflows',
    outputs: ({ inputs, params: { experts, picks, scoring }, reference }) => {
      if (scoring !== 'sqrt_softplus') return undefined;
      const logits = mapValues(inputs.logits, (logit) => (logit > EXP_OVERFLOW ? 1e30 : logit));
      const { ids, weights } = reference({ inputs: { logits } });
      const overflows = (slot: number): boolean =>
        logits.data[Math.floor(slot / picks) * experts + ids.value[slot]] > EXP_OVERFLOW;
      return {
        ids,
        weights: { ...weights, value: weights.value.map((weight, slot) => (overflows(slot) ? Number.NaN : weight)) },
      };
    },
  },
  {
    name: 'table-by-position',
    class: 'index arithmetic',
    looksLike: "the table is read at the token's place in the batch, not at its id",
    outputs: withChanged('token_ids', (_, token, { vocab }) => token % vocab),
  },
  {
    name: 'table-sorted',
    class: 'selection',
    looksLike: "hashed ids are sorted, but must keep the table's order",
    outputs: ({ inputs: { table }, params: { vocab, picks }, reference }) => {
      if (table === undefined) return undefined;
      const sorted = Float64Array.from(table.data);
      for (let row = 0; row < vocab; row++) rowOf(sorted, row, picks).sort();
      return reference({ inputs: { table: tensorOfValues('i32', table.shape, sorted) } });
    },
  },
  {
    name: 'best-starts-at-zero',
    class: 'selection',
    looksLike: 'the best score starts at 0, so where all are negative expert 0 fills every slot',
    outputs: ({ inputs, params, arithmetic }) => {
      let allLose = true;
      const outputs = route(inputs, params, arithmetic, ({ scores }) => {
        allLose &&= scores.every((score) => score < 0);
        return new Array<number>(params.picks).fill(0);
      });
      return inputs.bias && allLose ? outputs : undefined;
    },
  },
  ...groupFaults,
];
