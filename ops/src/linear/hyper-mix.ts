import type {
  FormulaCase,
  FormulaFamily,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
  Workload,
} from '@opdiff/harness/spec';
import { CONVENTIONS, cat, FormulaSpec, outliers, size, tabulate, uniform } from '@opdiff/harness/spec';
import { each } from '../each.ts';
import { firstForAll } from '../fault-tools.ts';
import { SHORT_SUM_BOUND, TOKENS } from './matrix.ts';
import { SMALL_INTEGERS } from './matrix-families.ts';

export class HyperMix extends FormulaSpec {
  readonly name = 'hyper_mix';
  readonly params = {
    tokens: TOKENS,
    streams: size('residual streams', { default: 4, drawUpTo: 8, typical: [4] }),
    cols: size('elements of each stream', { default: 65, drawUpTo: 1100, typical: [4096] }),
    act_type: CONVENTIONS.act_type,
    strided: CONVENTIONS.strided,
  };
  readonly inputs = {
    x: ['tokens', 'streams', 'cols'],
    branch: ['tokens', 'cols'],
    post: { shape: ['tokens', 'streams'], type: 'f32' },
    mix: {
      shape: ({ tokens, streams }: FormulaParams<HyperMix>) => ({ tokens, from: streams, to: streams }),
      type: 'f32',
    },
  } as const;

  compute({ x, branch, post, mix }: FormulaInputs<HyperMix>): FormulaTensor {
    // The branch is one more term of the sum.
    const factors = cat([post.unsqueeze(1), mix], 1);
    return factors.transpose(1, 2).matmul(cat([branch.unsqueeze(1), x], 1));
  }

  override readonly formula = 'y[t, j] = post[t, j] · branch[t] + Σ_i mix[t, i, j] · x[t, i]';
  override readonly bound = SHORT_SUM_BOUND;
  override readonly derives = ['probes', 'variants'] as const;

  override readonly families: Record<string, FormulaFamily<HyperMix>> = {
    uniform: {
      about: 'values in ±1 under positive weights',
      draw: () => ({ x: uniform(-1, 1), branch: uniform(-1, 1), post: uniform(0, 2), mix: uniform(0, 1) }),
    },
    integers: {
      about: 'small integers: every summation order is exact',
      draw: () => ({ x: SMALL_INTEGERS, branch: SMALL_INTEGERS, post: SMALL_INTEGERS, mix: SMALL_INTEGERS }),
    },
    outliers: {
      about: 'a few large values in the streams',
      draw: () => ({ x: outliers(800), branch: uniform(-1, 1), post: uniform(0, 2), mix: uniform(0, 1) }),
    },
  };

  override readonly cases: FormulaCase<HyperMix>[] = [
    { why: 'one element', tokens: 1, streams: 1, cols: 1 },
    ...each({ why: 'around a tile', cols: [3, 63, 64, 257] }),
    ...each({ why: 'not the usual four streams', streams: [1, 2, 3, 5, 8], cols: 7, input: 'integers' }),
    { why: 'equal sizes hide swapped axes from the shapes', tokens: 4, streams: 4, cols: 4 },
    { why: "one token at a model's width", tokens: 1, streams: 4, cols: 4096, input: 'outliers' },
    { why: 'a row past 8,192 texels', tokens: 1, streams: 2, cols: 8193 },
    { why: 'more tokens than one dispatch has workgroups', tokens: 65_537, streams: 1, cols: 1 },
    { why: "a prompt at a model's width", tokens: 64, streams: 4, cols: 4096, level: 'full' },
  ];

  override readonly faults: FormulaFault<HyperMix>[] = [
    {
      name: 'mix-transposed',
      class: 'strides',
      looksLike: 'mix is read as [to, from]',
      compute: (inputs) => this.compute({ ...inputs, mix: inputs.mix.transpose(1, 2) }),
    },
    {
      name: 'post-ignored',
      class: 'formula',
      looksLike: 'the branch is added to every stream without its weight',
      compute: (inputs) => this.compute({ ...inputs, post: tabulate(inputs.post.shape, () => 1) }),
    },
    {
      name: 'first-mix-for-all',
      class: 'strides',
      looksLike: "every token gets the first token's mix",
      compute: (inputs) => this.compute({ ...inputs, mix: firstForAll(inputs.mix) }),
    },
  ];

  override readonly workload: Workload<FormulaParams<HyperMix>> = {
    shapes: [{ tokens: 32, streams: 4, cols: 4096 }],
    flops: ({ tokens, streams, cols }) => 2 * tokens * streams * (streams + 1) * cols,
  };
}

export const HYPER_MIX = new HyperMix();
