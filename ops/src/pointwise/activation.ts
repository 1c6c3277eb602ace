import type {
  FormulaCase,
  FormulaFamily,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
  VariantFor,
} from '@opdiff/harness/spec';
import {
  CONVENTIONS,
  convention,
  EXP_OVERFLOW,
  elements,
  FormulaSpec,
  real,
  uniform,
  wideRange,
} from '@opdiff/harness/spec';
import { FEED_FORWARD, PROMPT } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { CURVES, type CurveName, describeCurves } from './curves.ts';
import { COUNT, COUNT_CASES, extremes } from './pointwise.ts';

export class Activation extends FormulaSpec {
  readonly name = 'activation';
  readonly params = {
    count: COUNT,
    curve: convention(
      'the function',
      [
        'gelu_tanh',
        'gelu_erf',
        'silu',
        'gelu_quick',
        'relu',
        'relu_squared',
        'leaky_relu',
        'elu',
        'sigmoid',
        'tanh',
        'softplus',
        'exp',
        'hardsigmoid',
        'hardswish',
        'neg',
        'abs',
        'sign',
        'step',
      ],
      { unasked: 3 },
    ),
    slope: real('multiplies a negative x', { default: 0.01, draws: [0.1, 0.25], when: { curve: ['leaky_relu'] } }),
    act_type: CONVENTIONS.act_type,
    in_place: CONVENTIONS.in_place,
  };
  readonly inputs = { x: ['count'] };
  override readonly formula = ['y = f(x)', ...describeCurves(this.params.curve.values)].join('\n');

  compute({ x }: FormulaInputs<Activation>, { curve, slope }: FormulaParams<Activation>): FormulaTensor {
    return CURVES[curve].apply(x, slope);
  }

  override readonly derives = ['probes', 'faults', 'variants'] as const;
  override readonly workload = { shapes: [{ count: PROMPT * FEED_FORWARD.rows }] };

  override async honestVariants(): Promise<readonly VariantFor<Activation>[]> {
    return (await import('./activation.honest.ts')).VARIANTS;
  }

  override readonly families: Record<string, FormulaFamily<Activation>> = {
    uniform: { about: 'elements in ±6', draw: () => ({ x: uniform(-6, 6) }) },
    extremes: { about: 'elements at which an exponential overflows', draw: () => ({ x: extremes }) },
    wide_range: { about: 'sizes from 2⁻¹² to 2¹²', draw: () => ({ x: wideRange(-12, 12) }) },
    tails: {
      about: 'elements in ±24, where kernels cut a curve short and 1 + eˣ loses a term',
      suits: ({ curve }) => WITH_TAILS.includes(curve),
      draw: () => ({ x: uniform(-24, 24) }),
    },
    signed_zeros: {
      about: '−0 and +0, and the smallest normal f16 of either sign',
      suits: ({ curve }) => WITH_CORNER.includes(curve),
      draw: () => ({ x: elements((index, stream) => stream.pick(index, [-0, 0, 2 ** -14, -(2 ** -14)])) }),
    },
    faint: {
      about: 'sizes from 2⁻⁶⁰ to 2⁻¹², which a test for zero with a tolerance loses',
      pastF16: true,
      suits: ({ curve }) => WITH_CORNER.includes(curve),
      draw: () => ({ x: wideRange(-60, -12) }),
    },
  };

  override readonly cases: FormulaCase<Activation>[] = [
    ...COUNT_CASES,
    ...this.params.curve.values.flatMap((curve) => [
      { why: 'the whole bend of the curve', curve, count: 1025 },
      { why: 'exponentials overflow', curve, count: 64, input: 'extremes' },
      { why: 'elements near zero and far from it', curve, input: 'wide_range' },
    ]),
    ...each({ why: 'the curve is not cut short', curve: WITH_TAILS, input: 'tails' }),
    ...each({ why: 'the corner is at zero exactly', curve: WITH_CORNER, count: 33, input: ['signed_zeros', 'faint'] }),
    ...each({ why: 'the slope changes from call to call', curve: 'leaky_relu', count: 33, slope: [0.25, 0.1] }),
  ];

  override readonly faults: FormulaFault<Activation>[] = [
    wrongCurve(['gelu_quick'], 'silu-for-quick-gelu', 'the factor 1.702 is left out', (x) => x.silu()),
    wrongCurve(['relu'], 'relu-capped', 'the result is capped at 6, as in ReLU6', (x) => x.clamp(0, 6)),
    wrongCurve(['relu_squared'], 'squared-before-relu', 'x is squared before the ReLU', (x) => x.square()),
    wrongCurve(['hardsigmoid'], 'slope-of-a-fifth', "the slope is ONNX's default 0.2, and not 1/6", (x) =>
      x.mul(0.2).add(0.5).clamp(0, 1),
    ),
    {
      ...wrongCurve(['softplus'], 'softplus-cut-short', 'softplus is taken to be x from 8 on', (x, right) =>
        x.where(x.gt(8), right),
      ),
      // It loses e⁻⁸, far less than a 16-bit result's step.
      class: 'precision',
    },
    wrongCurve(['sign', 'step'], 'zero-as-positive', 'zero counts as positive', (x, right) => right.where(x.abs(), 1)),
    wrongCurve(['sign'], 'step-for-sign', 'a negative x gives 0', (x) => x.gt(0)),
    {
      ...wrongCurve(
        ['elu'],
        'branch-times-zero',
        'eˣ − 1 is multiplied by 0 for a positive x, which gives ∞·0',
        (x, right) => right.where(x.le(EXP_OVERFLOW), x.mul(Infinity).mul(0)),
      ),
      class: 'exponential overflow',
    },
  ];
}

const WITH_CORNER: readonly CurveName[] = ['relu', 'leaky_relu', 'abs', 'sign', 'step'];
const WITH_TAILS: readonly CurveName[] = ['gelu_quick', 'elu', 'sigmoid', 'tanh', 'softplus', 'exp'];

function wrongCurve(
  curves: readonly CurveName[],
  name: string,
  looksLike: string,
  wrong: (x: FormulaTensor, right: FormulaTensor) => FormulaTensor,
): FormulaFault<Activation> {
  return {
    name,
    class: 'formula',
    looksLike,
    compute: ({ x }, { curve, slope }) =>
      curves.includes(curve) ? wrong(x, CURVES[curve].apply(x, slope)) : undefined,
  };
}

export const ACTIVATION = new Activation();
