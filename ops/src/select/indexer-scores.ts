import type {
  Arithmetic,
  Bounded,
  EdgeCase,
  Family,
  FaultOf,
  InputsOf,
  OperandTable,
  OutputsOf,
  ParamsOf,
  Stream,
  Workload,
} from '@opdiff/harness/spec';
import {
  bounded,
  CONVENTIONS,
  dotInto,
  elements,
  mapValues,
  OpSpec,
  operandRadius,
  productRadius,
  real,
  size,
  sum,
  U,
  UNUSED,
  uniform,
  valuesOf,
  worstSumRadius,
} from '@opdiff/harness/spec';
import { CONTEXT } from '../bench-sizes.ts';
import { type Estimate, multiply } from '../estimate.ts';
import { rowOf } from '../rows.ts';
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

export type { Operands as IndexerOperands, Params as IndexerParams };

/** What is made of each head's dot product before it is weighted. */
type Rectifier = (match: number) => number;

const relu: Rectifier = (match) => Math.max(match, 0);

/** Σ weight · rectify(match), with its radius. A rectifier never falls, so it maps an interval by its ends. */
function sumOverHeads(matches: Bounded, weights: Float64Array, rectify: Rectifier, arithmetic: Arithmetic): Estimate {
  let carried = 0;
  const terms = weights.map((weight, head) => {
    const [match, radius] = [matches.value[head], matches.radius[head]];
    const value = rectify(match);
    const moved = Math.max(rectify(match + radius) - value, value - rectify(match - radius));
    // The scale may go into the weights, and the match may be rounded for a second matrix product.
    const weightRadius = 2 * U * Math.abs(weight) + operandRadius(weight, arithmetic);
    carried += productRadius(weight, weightRadius, value, moved + operandRadius(value, arithmetic, moved));
    return weight * value;
  });
  return { value: sum(terms), radius: carried + worstSumRadius(terms, arithmetic) };
}

function scoresOf(inputs: InputsOf<Operands>, p: Params, arithmetic: Arithmetic, rectify: Rectifier): Bounded {
  const { tokens, heads, head_dim, entries, scale } = p;
  const [q, keys, weights] = [inputs.q, inputs.keys, inputs.weights].map(valuesOf);
  const scores = bounded(tokens * entries);
  const matches = bounded(heads);
  for (let t = 0; t < tokens; t++) {
    const queries = Array.from({ length: heads }, (_, head) => rowOf(q, t * heads + head, head_dim));
    for (let entry = 0; entry < Math.min(inputs.lengths.data[t], entries); entry++) {
      const key = rowOf(keys, entry, head_dim);
      for (let head = 0; head < heads; head++) dotInto(matches, head, key, queries[head], arithmetic);
      const total = sumOverHeads(matches, rowOf(weights, t, heads), rectify, arithmetic);
      const score = multiply({ value: scale, radius: U * scale }, total);
      scores.value[t * entries + entry] = score.value;
      scores.radius[t * entries + entry] = score.radius;
    }
  }
  return scores;
}

/** Keys that no query reaches hold poison. */
function family(about: string, valueAt: (index: number, stream: Stream) => number): Family<Params, Operands> {
  return {
    about,
    independent: true,
    draw: ({ tokens, entries, head_dim }, shared) => {
      const lengths = drawLengths(tokens, entries, shared);
      const used = head_dim * lengths.reduce((longest, length) => Math.max(longest, length));
      const keys = elements((index, stream) => (index < used ? valueAt(index, stream) : UNUSED));
      return { q: elements(valueAt), keys, weights: uniform(-1, 1), lengths };
    },
  };
}

export class IndexerScores extends OpSpec<typeof params, Operands> {
  readonly name = 'indexer_scores';
  readonly formula = 'scores[t, e] = scale · Σₕ weights[t, h] · max(0, q[t, h]·keys[e]) for e < lengths[t], else 0';
  readonly bound = "each dot product's radius, weighted, plus that of the sum over heads";
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: family('values in ±1', (index, stream) => stream.uniform(index, -1, 1)),
    positive: family('values in 0 to 1, so that every head counts', (index, stream) => stream.unit(index)),
  };

  readonly cases: EdgeCase<Params>[] = [
    { why: 'one product', tokens: 1, heads: 1, head_dim: 1, entries: 1, input: 'positive' },
    { why: 'lengths that are partial, whole and zero', tokens: 5 },
    { why: 'one query, with poison past its length', tokens: 1, entries: 20 },
    { why: 'NaN past the length', tokens: 1, entries: 20, poison: 'nan' },
    ...[3, 7].map((heads) => ({ why: 'a head count that is no power of two', heads, head_dim: 6 })),
    ...[31, 33, 65].map((head_dim) => ({ why: 'a head around a tile', head_dim, input: 'positive' })),
    ...[63, 65, 257].map((entries) => ({ why: 'entries around a tile', tokens: 2, heads: 2, head_dim: 8, entries })),
    { why: 'more heads than lanes', tokens: 2, heads: 65, head_dim: 4, input: 'positive' },
    { why: 'another scale', scale: 0.37 },
    { why: "DeepSeek-V4's heads, decoding", tokens: 1, heads: 64, head_dim: 128, entries: 4 },
    { why: 'more entries than workgroups', tokens: 1, heads: 1, head_dim: 1, entries: 65537, input: 'positive' },
    { why: 'DeepSeek-V4 at 8,192 tokens', tokens: 2, heads: 64, head_dim: 128, entries: 2048, level: 'full' },
  ];

  override readonly faults: FaultOf<Params, Operands>[] = [
    {
      name: 'no-relu',
      class: 'formula',
      looksLike: 'negative dot products are not set to zero',
      outputs: ({ inputs, params, arithmetic }) => ({ scores: scoresOf(inputs, params, arithmetic, (match) => match) }),
    },
    {
      name: 'relu-after-weights',
      class: 'formula',
      looksLike: 'the weights go into q, inside the max, although they may be negative',
      outputs: ({ inputs, params, reference }) => {
        const weights = valuesOf(inputs.weights);
        const q = mapValues(inputs.q, (value, index) => value * weights[Math.floor(index / params.head_dim)]);
        return reference({ inputs: { q, weights: mapValues(inputs.weights, () => 1) } });
      },
    },
    {
      name: 'scale-without-heads',
      class: 'param ignored',
      looksLike: 'the scale is 1/√head_dim',
      outputs: ({ params, reference }) => reference({ params: { scale: 1 / Math.sqrt(params.head_dim) } }),
    },
    {
      name: 'lengths-ignored',
      class: 'unused slots',
      looksLike: 'entries past the length are scored too',
      outputs: ({ inputs, params, reference }) =>
        reference({ inputs: { lengths: mapValues(inputs.lengths, () => params.entries) } }),
    },
    {
      name: 'length-one-short',
      class: 'window',
      looksLike: 'the newest entry is left out',
      outputs: ({ inputs, reference }) => reference({ inputs: { lengths: mapValues(inputs.lengths, (n) => n - 1) } }),
    },
  ];

  override readonly workload: Workload<Params> = {
    shapes: [{ tokens: 1, heads: 64, head_dim: 128, entries: CONTEXT }],
  };

  override honestVariants = async () => (await import('./indexer-scores.honest.ts')).indexerScoresVariants;

  override work({ tokens, heads, head_dim, entries }: Params): number {
    return tokens * heads * head_dim * entries;
  }

  reference(inputs: InputsOf<Operands>, p: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    return { scores: scoresOf(inputs, p, arithmetic, relu) };
  }
}

export const INDEXER_SCORES = new IndexerScores();
