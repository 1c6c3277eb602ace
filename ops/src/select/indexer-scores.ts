import { worstSumRadius } from '@opdiff/harness/bounds/sum';
import { U } from '@opdiff/harness/bounds/units';
import { CONVENTIONS } from '@opdiff/harness/conventions';
import { bounded } from '@opdiff/harness/expected';
import {
  type EdgeCase,
  type Family,
  type FaultOf,
  type InputsOf,
  OpSpec,
  type OutputsOf,
} from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import { type ParamsOf, real, size } from '@opdiff/harness/params';
import type { Arithmetic } from '@opdiff/harness/precision';
import { uniform } from '@opdiff/harness/sources';
import { valuesOf } from '@opdiff/harness/tensor';
import { rowOf } from './choice.ts';
import { drawLengths } from './lengths.ts';

const params = {
  tokens: size('queries', { default: 3, drawUpTo: 9, typical: [1] }),
  heads: size('heads of the indexer', { default: 4, drawUpTo: 17, typical: [64] }),
  head_dim: size('elements in a head', { default: 16, drawUpTo: 140, typical: [128] }),
  entries: size('rows of keys', { default: 9, drawUpTo: 300 }),
  scale: real('multiplies each score', {
    default: ({ heads, head_dim }) => 1 / Math.sqrt(heads * head_dim),
    draws: [1, 0.37],
    range: 'positive',
  }),
  act_type: CONVENTIONS.act_type,
  cache_type: CONVENTIONS.cache_type,
};
type Params = ParamsOf<typeof params>;

const operands = {
  q: { access: 'read', type: 'act_type', shape: ({ tokens, heads, head_dim }) => ({ tokens, heads, head_dim }) },
  keys: { access: 'read', type: 'cache_type', shape: ({ entries, head_dim }) => ({ entries, head_dim }) },
  weights: { access: 'read', type: 'act_type', shape: ({ tokens, heads }) => ({ tokens, heads }) },
  lengths: { access: 'read', type: 'i32', shape: ({ tokens }) => ({ tokens }) },
  scores: { access: 'write', type: 'f32', shape: ({ tokens, entries }) => ({ tokens, entries }) },
} satisfies OperandTable<Params>;
type Operands = typeof operands;

export class IndexerScores extends OpSpec<typeof params, Operands> {
  readonly name = 'indexer_scores';
  readonly formula = 'scores[t, e] = scale · Σₕ weights[t, h] · max(0, q[t, h]·keys[e]) for e < lengths[t], else 0';
  readonly bound = "each dot product's radius, weighted, plus that of the sum over heads";
  readonly params = params;
  readonly operands = operands;
  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: {
      about: 'values in ±1',
      draw: (p, stream) => ({
        q: uniform(-1, 1),
        keys: uniform(-1, 1),
        weights: uniform(-1, 1),
        lengths: drawLengths(p.tokens, p.entries, stream),
      }),
    },
  };
  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];
  override readonly faults: FaultOf<Params, Operands>[] = [];

  reference(
    inputs: InputsOf<Operands>,
    { tokens, heads, head_dim, entries, scale }: Params,
    arithmetic: Arithmetic,
  ): OutputsOf<Operands> {
    const [q, keys, weights] = [inputs.q, inputs.keys, inputs.weights].map(valuesOf);
    const scores = bounded(tokens * entries);
    for (let t = 0; t < tokens; t++) {
      for (let e = 0; e < inputs.lengths.data[t]; e++) {
        for (let h = t * heads; h < (t + 1) * heads; h++) {
          const terms = rowOf(q, h, head_dim).map((value, i) => value * keys[e * head_dim + i]);
          const term =
            scale *
            weights[h] *
            Math.max(
              0,
              terms.reduce((a, b) => a + b),
            );
          scores.value[t * entries + e] += term;
          scores.radius[t * entries + e] +=
            scale * Math.abs(weights[h]) * worstSumRadius(terms, arithmetic) + (heads + 6) * U * Math.abs(term);
        }
      }
    }
    return { scores };
  }
}
