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
  Workload,
} from '@opdiff/harness/spec';
import {
  CONVENTIONS,
  mapValues,
  OpSpec,
  operandRadius,
  silu,
  siluRadius,
  uniform,
  valuesOf,
} from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { extremes } from '../pointwise/pointwise.ts';
import { sigmoidFaults } from '../pointwise/sigmoid.faults.ts';
import { NORM_CASES, normFamilies } from './norm.cases.ts';
import { MEAN_MISTAKES, normFaults } from './norm.faults.ts';
import { EPS, multiplyBy, NORM_SIZES, normalizeRows, rootMeanSquare } from './normalize.ts';

const params = {
  ...NORM_SIZES,
  eps: EPS,
  act_type: CONVENTIONS.act_type,
};
export type Params = ParamsOf<typeof params>;

const operands = {
  x: { access: 'read', type: 'act_type', shape: ({ rows, cols }) => ({ rows, cols }) },
  gate: { access: 'read', type: 'act_type', shape: ({ rows, cols }) => ({ rows, cols }) },
  weight: { access: 'read', type: 'f32', shape: ({ cols }) => ({ cols }) },
  y: { access: 'write', type: 'act_type', shape: ({ rows, cols }) => ({ rows, cols }) },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

function weightsOf(inputs: InputsOf<Operands>, arithmetic: Arithmetic): Bounded {
  const value = valuesOf(inputs.weight);
  return { value, radius: value.map((weight) => operandRadius(weight, arithmetic)) };
}

export class GatedNorm extends OpSpec<typeof params, Operands> {
  readonly name = 'gated_norm';
  readonly formula = 'y = x / √(mean(x²) + eps) · weight · silu(gate)';
  readonly bound = 'that of rms_norm and that of silu, joined as in a product';
  readonly params = params;
  readonly operands = operands;
  override readonly usesTrig = true;

  readonly families: Record<string, Family<Params, Operands>> = {
    ...normFamilies<Params, Operands>(
      (x) => ({ x, gate: uniform(-6, 6), weight: uniform(-2, 2) }),
      ({ eps }) => Math.sqrt(eps),
    ),
    extremes: {
      about: 'gates at which an exponential overflows',
      draw: () => ({ x: uniform(-2, 2), gate: extremes, weight: uniform(-2, 2) }),
    },
  };

  readonly cases: EdgeCase<Params>[] = [...NORM_CASES, { why: 'exponentials overflow', input: 'extremes' }];

  override readonly faults: FaultOf<Params, Operands>[] = [
    ...normFaults(rootMeanSquare, MEAN_MISTAKES),
    ...sigmoidFaults<Params, InputsOf<Operands>>(({ gate }) => valuesOf(gate)),
    {
      name: 'gate-before-norm',
      class: 'formula',
      looksLike: 'x is gated before it is normalized',
      outputs: ({ inputs, params, arithmetic }) => {
        const gate = valuesOf(inputs.gate);
        const gated = valuesOf(inputs.x).map((value, index) => value * silu(gate[index]));
        const normalized = normalizeRows(gated, params.cols, rootMeanSquare(params), arithmetic);
        return { y: multiplyBy(normalized, weightsOf(inputs, arithmetic), arithmetic) };
      },
    },
    {
      name: 'weight-from-one',
      class: 'formula',
      looksLike: 'the result is scaled by 1 + weight',
      outputs: ({ inputs, reference }) =>
        reference({ inputs: { weight: mapValues(inputs.weight, (weight) => 1 + weight) } }),
    },
  ];

  override readonly workload: Workload<Params> = { shapes: [{ rows: 16 * PROMPT, cols: 128 }] };

  override honestVariants = async () => (await import('./norms.honest.ts')).gatedNormVariants;

  reference(inputs: InputsOf<Operands>, params: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    const gate = valuesOf(inputs.gate);
    const gates = { value: gate.map(silu), radius: gate.map((each) => siluRadius(each, arithmetic)) };
    const normalized = normalizeRows(valuesOf(inputs.x), params.cols, rootMeanSquare(params), arithmetic);
    return { y: multiplyBy(multiplyBy(normalized, weightsOf(inputs, arithmetic), arithmetic), gates, arithmetic) };
  }
}

export const GATED_NORM = new GatedNorm();
