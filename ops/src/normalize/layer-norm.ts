import type {
  FormulaCase,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
  Source,
  VariantFor,
} from '@opdiff/harness/spec';
import { CONVENTIONS, convention, elements, FormulaSpec, roundUp, uniform } from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { ROWS_PAST_DISPATCH_LIMIT } from '../fault-tools.ts';
import { VARIANCE_IN_ONE_PASS } from './layer-norm.one-pass.ts';
import { EPS, NORM_CASES, NORM_SIZES, normFamilies, rmsNormalized } from './norm.ts';

export class LayerNorm extends FormulaSpec {
  readonly name = 'layer_norm';
  readonly params = {
    ...NORM_SIZES,
    eps: EPS,
    has_weight: convention('the result is scaled by a weight for each column', [true, false]),
    has_bias: convention('a bias for each column is added last', [true, false]),
    act_type: CONVENTIONS.act_type,
    in_place: CONVENTIONS.in_place,
    strided: CONVENTIONS.strided,
  };
  readonly inputs = {
    x: ['rows', 'cols'],
    weight: { shape: ['cols'], when: 'has_weight' },
    bias: { shape: ['cols'], when: 'has_bias' },
  } as const;
  override readonly bound =
    'carried through the formula, step by step. Two passes and Welford’s update keep to it; a variance as E[x²] − E[x]² does not';

  compute(inputs: FormulaInputs<LayerNorm>, { eps }: FormulaParams<LayerNorm>): FormulaTensor {
    return affine(rmsNormalized(centered(inputs.x), eps), inputs);
  }

  override readonly derives = ['probes', 'faults', 'variants'] as const;
  override readonly workload = { shapes: [{ rows: PROMPT, cols: 1024 }] };

  override async honestVariants(): Promise<readonly VariantFor<LayerNorm>[]> {
    return (await import('./layer-norm.honest.ts')).VARIANTS;
  }

  override readonly families = {
    ...normFamilies(withAffine),
    shifted: { about: 'elements from 1 to 5, so the mean counts', draw: () => withAffine(uniform(1, 5)) },
    far_mean: {
      about: 'elements of 2,048 ± 2, whose squares keep nothing of the variance in f32',
      // 16 bits would make them all equal.
      suits: ({ act_type, cols }: FormulaParams<LayerNorm>) => act_type === 'f32' && cols <= 256,
      draw: () => withAffine(uniform(2046, 2050)),
    },
    nearly_flat: {
      about: 'a row is one whole number from 192 to 254, but one element in 16 is larger by 1: 16 bits hold that too',
      suits: ({ cols }: FormulaParams<LayerNorm>) => cols <= 256,
      draw: ({ cols }: FormulaParams<LayerNorm>) =>
        withAffine(
          elements((index, stream) => stream.integer(Math.floor(index / cols), 192, 254) + Number(index % 16 === 0)),
        ),
    },
  };

  override readonly cases: FormulaCase<LayerNorm>[] = [
    // A long row of equal elements is left with nothing but the rounding of its mean.
    ...NORM_CASES.filter(({ input }) => input !== 'constant'),
    { why: 'a variance of zero', cols: 7, eps: 0.01, input: 'constant' },
    ...each({ why: 'the mean is taken off', cols: [5, 257], input: 'shifted' }),
    ...each({ why: 'the padding of a long row is not in its variance', rows: 2, cols: [1025, 4097], input: 'shifted' }),
    { why: 'a sum past the largest f16', rows: 1, cols: 32_801, input: 'shifted' },
    ...each({ why: 'E[x²] − E[x]² cancels', rows: 9, cols: [19, 64], input: ['far_mean', 'nearly_flat'] }),
    ...each({ why: 'no bias', has_bias: false, input: ['uniform', 'tiny'] }),
    ...each({
      why: 'neither weight nor bias, as in ggml',
      has_weight: false,
      has_bias: false,
      input: ['uniform', 'tiny'],
    }),
  ];

  override readonly faults: FormulaFault<LayerNorm>[] = [
    ROWS_PAST_DISPATCH_LIMIT,
    VARIANCE_IN_ONE_PASS,
    {
      name: 'mean-not-taken-off',
      class: 'formula',
      looksLike: 'the mean is not taken off, as in rms_norm',
      compute: (inputs, { eps }) => affine(rmsNormalized(inputs.x, eps), inputs),
    },
    {
      name: 'variance-about-zero',
      class: 'formula',
      looksLike: 'the variance is the mean of x², without the mean taken off',
      compute: (inputs, { eps }) =>
        affine(centered(inputs.x).mul(inputs.x.square().mean(-1, true).add(eps).rsqrt()), inputs),
    },
    {
      name: 'padding-in-variance',
      class: 'tails',
      looksLike: `the zeros that fill a block of ${BLOCK} count in the variance, each as mean²`,
      compute: (inputs, { cols, eps }) => {
        const { x } = inputs;
        const ofPadding = x
          .mean(-1, true)
          .square()
          .mul((roundUp(cols, BLOCK) - cols) / cols);
        return affine(centered(x).mul(centered(x).square().mean(-1, true).add(ofPadding).add(eps).rsqrt()), inputs);
      },
    },
    {
      name: 'bias-before-weight',
      class: 'formula',
      looksLike: 'the bias is added before the weight is applied',
      compute: ({ x, weight, bias }, params) => weight && this.compute({ x, bias }, params).mul(weight),
    },
  ];
}

const BLOCK = 64;

function centered(x: FormulaTensor): FormulaTensor {
  return x.sub(x.mean(-1, true));
}

function affine(normalized: FormulaTensor, { weight, bias }: FormulaInputs<LayerNorm>): FormulaTensor {
  const scaled = weight === undefined ? normalized : normalized.mul(weight);
  return bias === undefined ? scaled : scaled.add(bias);
}

function withAffine(x: Source): Record<string, Source> {
  return { x, weight: uniform(-2, 2), bias: uniform(-1, 1) };
}

export const LAYER_NORM = new LayerNorm();
