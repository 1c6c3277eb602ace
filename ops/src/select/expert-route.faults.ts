import type { FaultContext, FaultOf, InputsOf, OutputsOf } from '@opdiff/harness/spec';
import { EXP_OVERFLOW, exact, mapValues, sigmoid, softplus, tensorOfValues, valuesOf } from '@opdiff/harness/spec';
import { withChanged } from '../fault-tools.ts';
import { rowOf } from '../rows.ts';
import type { RouteOperands, RouteParams } from './expert-route.ts';

type Outputs = OutputsOf<RouteOperands>;
type Context = FaultContext<RouteParams, InputsOf<RouteOperands>, Outputs>;

/** The logit whose right score is what a wrong scoring function gives. */
function scoredBy(score: (logit: number) => number): (logit: number) => number {
  return (logit) => score(logit) ** 2 + Math.log(-Math.expm1(-(score(logit) ** 2)));
}

/** The right experts, with weights from other terms, and the right weights' radii in proportion. */
function reweighted(context: Context, termOf: (score: number, expert: number) => number, normalized: boolean): Outputs {
  const { tokens, experts, picks, route_scale } = context.params;
  const logits = valuesOf(context.inputs.logits);
  const { ids, weights } = context.reference();
  const value = new Float64Array(tokens * picks);
  for (let token = 0; token < tokens; token++) {
    const scoreOf = (expert: number): number => Math.sqrt(softplus(logits[token * experts + expert]));
    const terms = rowOf(ids.value, token, picks).map((expert) => termOf(scoreOf(expert), expert));
    const total = normalized ? terms.reduce((sum, term) => sum + term) : 1;
    for (let slot = 0; slot < picks; slot++) value[token * picks + slot] = (route_scale * terms[slot]) / total;
  }
  const radius = weights.radius?.map(
    (right, i) => right * Math.max(1, Math.abs(value[i]) / (weights.value[i] + right)),
  );
  return { ids, weights: { value, radius } };
}

export const expertRouteFaults: FaultOf<RouteParams, RouteOperands>[] = [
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
      return bias && reweighted(context, (score, expert) => score + bias.data[expert], true);
    },
  },
  {
    name: 'weights-not-normalized',
    class: 'formula',
    looksLike: 'the weights are not divided by their sum',
    outputs: (context) => reweighted(context, (score) => score, false),
  },
  {
    name: 'root-left-out',
    class: 'formula',
    looksLike: 'scores are softplus(logits), without the square root',
    outputs: withChanged('logits', scoredBy(softplus)),
  },
  {
    name: 'sigmoid-scores',
    class: 'formula',
    looksLike: 'scores are σ(logits), as in DeepSeek-V3',
    outputs: withChanged('logits', scoredBy(sigmoid)),
  },
  {
    name: 'softplus-overflows',
    class: 'exponential overflow',
    looksLike: 'softplus is ln(1 + eˣ) at any x, which overflows',
    outputs: ({ inputs, params: { experts, picks }, reference }) => {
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
    outputs: ({ inputs: { bias, logits }, params: { experts, picks, route_scale }, reference }) => {
      const loses = (logit: number, i: number): boolean =>
        Math.sqrt(softplus(logit)) + (bias?.data[i % experts] ?? 0) < 0;
      if (!valuesOf(logits).every(loses)) return undefined;
      const { ids, weights } = reference();
      return { ids: exact(ids.value.fill(0)), weights: { ...weights, value: weights.value.fill(route_scale / picks) } };
    },
  },
];
