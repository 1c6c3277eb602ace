import type {
  Arithmetic,
  EdgeCase,
  Family,
  FaultOf,
  InputsOf,
  OperandTable,
  OutputsOf,
  ParamsOf,
  Workload,
} from '@opdiff/harness/spec';
import {
  bounded,
  CONVENTIONS,
  dotInto,
  mapValues,
  OpSpec,
  outliers,
  size,
  uniform,
  valuesOf,
} from '@opdiff/harness/spec';
import { gathered, swappedAxes } from '../fault-tools.ts';
import { rowOf } from '../rows.ts';
import { SHORT_SUM_BOUND, TOKENS } from './matrix.ts';
import { SMALL_INTEGERS } from './matrix-families.ts';

const params = {
  tokens: TOKENS,
  terms: size('vectors to add up for each token', { default: 4, drawUpTo: 17, typical: [4, 6, 8] }),
  cols: size('elements of each vector', { default: 65, drawUpTo: 1100, typical: [1024, 4096] }),
  act_type: CONVENTIONS.act_type,
};
export type Params = ParamsOf<typeof params>;

const operands = {
  x: { access: 'read', type: 'act_type', shape: ({ tokens, terms, cols }) => ({ tokens, terms, cols }) },
  weights: { access: 'read', type: 'f32', shape: ({ tokens, terms }) => ({ tokens, terms }) },
  y: { access: 'write', type: 'act_type', shape: ({ tokens, cols }) => ({ tokens, cols }) },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

export class WeightedSum extends OpSpec<typeof params, Operands> {
  readonly name = 'weighted_sum';
  readonly formula = 'y[t] = Σ_k weights[t, k] · x[t, k]';
  readonly bound = SHORT_SUM_BOUND;
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: { about: 'values in ±1', draw: () => ({ x: uniform(-1, 1), weights: uniform(-1, 1) }) },
    integers: {
      about: 'small integers: every summation order is exact',
      draw: () => ({ x: SMALL_INTEGERS, weights: SMALL_INTEGERS }),
    },
    outliers: {
      about: 'a few large values under positive weights',
      draw: () => ({ x: outliers(800), weights: uniform(0, 1) }),
    },
  };

  readonly cases: EdgeCase<Params>[] = [
    { why: 'one product', tokens: 1, terms: 1, cols: 1 },
    ...[3, 63, 64, 257].map((cols) => ({ why: 'around a tile', cols })),
    ...[1, 2, 3, 5, 9, 17].map((terms) => ({ why: 'around an unrolled loop', terms, cols: 7, input: 'integers' })),
    { why: 'as many tokens as terms hides swapped axes from the shapes', tokens: 4, terms: 4, cols: 4 },
    { why: "one token's six experts", tokens: 1, terms: 6, cols: 4096, input: 'outliers' },
    { why: 'a loop past 1,000 rounds', tokens: 2, terms: 1025, cols: 3, input: 'integers' },
    { why: 'a row past 8,192 texels', tokens: 1, terms: 2, cols: 8193 },
    { why: 'more tokens than one dispatch has workgroups', tokens: 65_537, terms: 1, cols: 1 },
    { why: "a prompt at a model's width", tokens: 128, terms: 6, cols: 4096, level: 'full' },
  ];

  override readonly faults: FaultOf<Params, Operands>[] = [
    {
      name: 'last-term-dropped',
      class: 'tails',
      looksLike: 'the last term is left out',
      outputs: ({ params: { terms }, inputs, reference }) =>
        reference({
          inputs: { weights: mapValues(inputs.weights, (weight, i) => ((i + 1) % terms === 0 ? 0 : weight)) },
        }),
    },
    {
      name: 'first-weights-for-all',
      class: 'strides',
      looksLike: "every token gets the first token's weights",
      outputs: ({ params: { terms }, inputs, reference }) =>
        reference({ inputs: { weights: gathered(inputs.weights, (i) => i % terms) } }),
    },
    {
      name: 'input-term-major',
      class: 'strides',
      looksLike: 'x is read as [terms, tokens, cols]',
      outputs: ({ params: { tokens, terms, cols }, inputs, reference }) =>
        reference({ inputs: { x: gathered(inputs.x, (i) => swappedAxes(i, tokens, terms, cols)) } }),
    },
  ];

  override readonly workload: Workload<Params> = {
    shapes: [{ tokens: 32, terms: 6, cols: 4096 }],
    flops: ({ tokens, terms, cols }) => 2 * tokens * terms * cols,
  };

  override honestVariants = async () => (await import('./short-sums.honest.ts')).weightedSumVariants;

  reference(inputs: InputsOf<Operands>, { tokens, terms, cols }: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    const x = valuesOf(inputs.x);
    const weights = valuesOf(inputs.weights);
    const y = bounded(tokens * cols);
    const column = new Float64Array(terms);
    for (let t = 0; t < tokens; t++) {
      const factors = rowOf(weights, t, terms);
      for (let c = 0; c < cols; c++) {
        for (let k = 0; k < terms; k++) column[k] = x[(t * terms + k) * cols + c];
        dotInto(y, t * cols + c, factors, column, arithmetic);
      }
    }
    return { y };
  }
}

export const WEIGHTED_SUM = new WeightedSum();
