import type {
  FormulaCase,
  FormulaFamily,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
  Workload,
} from '@opdiff/harness/spec';
import { CONVENTIONS, FormulaSpec, outliers, size, uniform } from '@opdiff/harness/spec';
import { each } from '../each.ts';
import { firstForAll, readAxesSwapped } from '../fault-tools.ts';
import { SHORT_SUM_BOUND, TOKENS } from './matrix.ts';
import { SMALL_INTEGERS } from './matrix-families.ts';

export class WeightedSum extends FormulaSpec {
  readonly name = 'weighted_sum';
  readonly params = {
    tokens: TOKENS,
    terms: size('vectors to add up for each token', { default: 4, drawUpTo: 17, typical: [4, 6, 8] }),
    cols: size('elements of each vector', { default: 65, drawUpTo: 1100, typical: [1024, 4096] }),
    act_type: CONVENTIONS.act_type,
    strided: CONVENTIONS.strided,
  };
  readonly inputs = { x: ['tokens', 'terms', 'cols'], weights: { shape: ['tokens', 'terms'], type: 'f32' } } as const;

  compute({ x, weights }: FormulaInputs<WeightedSum>): FormulaTensor {
    return weights.unsqueeze(1).matmul(x).squeeze(1);
  }

  override readonly formula = 'y[t] = Σ_k weights[t, k] · x[t, k]';
  override readonly bound = SHORT_SUM_BOUND;
  override readonly derives = ['probes', 'faults', 'variants'] as const;

  override readonly families: Record<string, FormulaFamily<WeightedSum>> = {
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

  override readonly cases: FormulaCase<WeightedSum>[] = [
    { why: 'one product', tokens: 1, terms: 1, cols: 1 },
    ...each({ why: 'around a tile', cols: [3, 63, 64, 257] }),
    ...each({ why: 'around an unrolled loop', terms: [1, 2, 3, 5, 9, 17], cols: 7, input: 'integers' }),
    { why: 'as many tokens as terms hides swapped axes from the shapes', tokens: 4, terms: 4, cols: 4 },
    { why: "one token's six experts", tokens: 1, terms: 6, cols: 4096, input: 'outliers' },
    { why: 'a loop past 1,000 rounds', tokens: 2, terms: 1025, cols: 3, input: 'integers' },
    { why: 'a row past 8,192 texels', tokens: 1, terms: 2, cols: 8193 },
    { why: 'more tokens than one dispatch has workgroups', tokens: 65_537, terms: 1, cols: 1 },
    { why: "a prompt at a model's width", tokens: 128, terms: 6, cols: 4096, level: 'full' },
  ];

  override readonly faults: FormulaFault<WeightedSum>[] = [
    {
      name: 'first-weights-for-all',
      class: 'strides',
      looksLike: "every token gets the first token's weights",
      compute: ({ x, weights }) => this.compute({ x, weights: firstForAll(weights) }),
    },
    {
      name: 'input-term-major',
      class: 'strides',
      looksLike: 'x is read as [terms, tokens, cols]',
      compute: ({ x, weights }) => this.compute({ x: readAxesSwapped(x), weights }),
    },
  ];

  override readonly workload: Workload<FormulaParams<WeightedSum>> = {
    shapes: [{ tokens: 32, terms: 6, cols: 4096 }],
    flops: ({ tokens, terms, cols }) => 2 * tokens * terms * cols,
  };
}

export const WEIGHTED_SUM = new WeightedSum();
