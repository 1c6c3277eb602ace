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
import { CONVENTIONS, choice, OpSpec, sigmoid, uniform, valuesOf, wideRange } from '@opdiff/harness/spec';
import { FEED_FORWARD, PROMPT } from '../bench-sizes.ts';
import { CURVES, geluArgument } from './curves.ts';
import { COUNT, COUNT_CASES, extremes } from './pointwise.ts';
import { sigmoidFaults } from './sigmoid.faults.ts';

const params = {
  count: COUNT,
  curve: choice('the function', ['gelu_tanh', 'gelu_erf', 'silu']),
  act_type: CONVENTIONS.act_type,
  in_place: CONVENTIONS.in_place,
};
export type Params = ParamsOf<typeof params>;

const operands = {
  x: { access: 'read', type: 'act_type', shape: ({ count }) => ({ count }) },
  y: { access: 'write', type: 'act_type', shape: ({ count }) => ({ count }) },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

/** Another function where `curve` is asked for. */
function instead(curve: Params['curve'], wrong: (x: number) => number): FaultOf<Params, Operands>['outputs'] {
  return ({ inputs, params, reference }) =>
    params.curve === curve ? { y: { ...reference().y, value: valuesOf(inputs.x).map(wrong) } } : undefined;
}

export class Activation extends OpSpec<typeof params, Operands> {
  readonly name = 'activation';
  readonly formula =
    'gelu_tanh: y = ½x·(1 + tanh(√(2/π)·(x + 0.044715·x³))); gelu_erf: y = ½x·(1 + erf(x/√2)); silu: y = x·σ(x)';
  readonly bound =
    'each curve is x times a share between 0 and 1, whose error is that of a sigmoid, by exp or by tanh, or 16u for erf';
  readonly params = params;
  readonly operands = operands;
  override readonly usesTrig = true;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: { about: 'elements in ±6', draw: () => ({ x: uniform(-6, 6) }) },
    extremes: { about: 'elements at which an exponential overflows', draw: () => ({ x: extremes }) },
    wide_range: { about: 'sizes from 2⁻¹² to 2¹²', draw: () => ({ x: wideRange(-12, 12) }) },
  };

  readonly cases: EdgeCase<Params>[] = [
    ...COUNT_CASES,
    ...params.curve.values.flatMap((curve) => [
      { why: 'the whole bend of the curve', curve, count: 1025 },
      { why: 'exponentials overflow', curve, count: 64, input: 'extremes' },
      { why: 'elements near zero and far from it', curve, input: 'wide_range' },
    ]),
  ];

  override readonly faults: FaultOf<Params, Operands>[] = [
    ...sigmoidFaults<Params, InputsOf<Operands>>(({ x }, { curve }) => {
      if (curve === 'gelu_erf') return undefined;
      return curve === 'silu' ? valuesOf(x) : valuesOf(x).map(geluArgument);
    }),
    {
      name: 'tanh-for-erf',
      class: 'param ignored',
      looksLike: 'gelu_erf is computed by the tanh formula',
      outputs: instead('gelu_erf', CURVES.gelu_tanh.value),
    },
    {
      name: 'erf-for-tanh',
      class: 'param ignored',
      looksLike: 'gelu_tanh is computed by erf',
      outputs: instead('gelu_tanh', CURVES.gelu_erf.value),
    },
    {
      name: 'quick-gelu',
      class: 'formula',
      looksLike: 'gelu_tanh is computed as x·σ(1.702·x)',
      outputs: instead('gelu_tanh', (x) => x * sigmoid(1.702 * x)),
    },
    {
      name: 'erf-unscaled',
      class: 'formula',
      looksLike: 'erf is given x instead of x/√2',
      outputs: instead('gelu_erf', (x) => CURVES.gelu_erf.value(Math.SQRT2 * x) / Math.SQRT2),
    },
  ];

  override readonly workload: Workload<Params> = { shapes: [{ count: PROMPT * FEED_FORWARD.rows }] };

  override honestVariants = async () => (await import('./activation.honest.ts')).activationVariants;

  reference(inputs: InputsOf<Operands>, { curve }: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    const x = valuesOf(inputs.x);
    const { value, radius } = CURVES[curve];
    return { y: { value: x.map(value), radius: x.map((each) => radius(each, arithmetic)) } };
  }
}

export const ACTIVATION = new Activation();
