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
import { CONVENTIONS, OpSpec, sigmoid, uniform, valuesOf, wideRange } from '@opdiff/harness/spec';
import { FEED_FORWARD, PROMPT } from '../bench-sizes.ts';
import { CURVES } from './curves.ts';
import { COUNT, COUNT_CASES, extremes, swiglu } from './pointwise.ts';
import { sigmoidFaults } from './sigmoid.faults.ts';

const params = {
  count: COUNT,
  act_type: CONVENTIONS.act_type,
};
export type Params = ParamsOf<typeof params>;

const operands = {
  gate: { access: 'read', type: 'act_type', shape: ({ count }) => ({ count }) },
  up: { access: 'read', type: 'act_type', shape: ({ count }) => ({ count }) },
  y: { access: 'write', type: 'act_type', shape: ({ count }) => ({ count }) },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

/** Another function of the gate, within the error of a sigmoid as a share of both operands. */
function withCurve(curve: (gate: number) => number): FaultOf<Params, Operands>['outputs'] {
  return ({ inputs, arithmetic }) => {
    const gate = valuesOf(inputs.gate);
    const up = valuesOf(inputs.up);
    const { radius } = swiglu(
      gate.map((each) => 1 + Math.abs(each)),
      up,
      arithmetic,
    );
    return { y: { value: gate.map((each, i) => curve(each) * up[i]), radius } };
  };
}

export class SiluMul extends OpSpec<typeof params, Operands> {
  readonly name = 'silu_mul';
  readonly formula = 'y = gate · σ(gate) · up';
  readonly bound =
    '|y|·u·(12 + 8·(1 + |gate|)·σ(−gate)), plus 4u·|gate·up| for a sigmoid made from tanh (on a GPU, 5e-6·|gate·up| more)';
  readonly params = params;
  readonly operands = operands;
  override readonly usesTrig = true;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: { about: 'gates in ±6', draw: () => ({ gate: uniform(-6, 6), up: uniform(-2, 2) }) },
    extremes: {
      about: 'gates at which an exponential overflows',
      draw: () => ({ gate: extremes, up: uniform(-2, 2) }),
    },
    wide_range: { about: 'sizes from 2⁻¹² to 2⁷', draw: () => ({ gate: wideRange(-12, 7), up: wideRange(-12, 7) }) },
  };

  readonly cases: EdgeCase<Params>[] = [
    ...COUNT_CASES,
    { why: 'exponentials overflow', count: 64, input: 'extremes' },
    { why: 'gates near zero and far from it', count: 512, input: 'wide_range' },
    { why: 'indices past 2²⁴, and more than 65,535 workgroups of 256', level: 'full', count: 2 ** 24 + 3 },
  ];

  override readonly faults: FaultOf<Params, Operands>[] = [
    ...sigmoidFaults<Params, InputsOf<Operands>>(({ gate }) => valuesOf(gate)),
    {
      name: 'operands-swapped',
      class: 'formula',
      looksLike: 'silu is applied to up instead of gate',
      outputs: ({ inputs, reference }) => reference({ inputs: { gate: inputs.up, up: inputs.gate } }),
    },
    {
      name: 'sigmoid-for-silu',
      class: 'formula',
      looksLike: 'up is multiplied by σ(gate) alone',
      outputs: withCurve(sigmoid),
    },
    {
      name: 'gelu-for-silu',
      class: 'formula',
      looksLike: 'the gate goes through GELU',
      outputs: withCurve(CURVES.gelu_tanh.value),
    },
    {
      name: 'sigmoid-negated',
      class: 'formula',
      looksLike: "the sigmoid's exponential lacks its minus sign",
      outputs: withCurve((gate) => gate * sigmoid(-gate)),
    },
  ];

  override readonly workload: Workload<Params> = { shapes: [{ count: PROMPT * FEED_FORWARD.rows }] };

  override honestVariants = async () => (await import('./swiglu.honest.ts')).siluMulVariants;

  reference(inputs: InputsOf<Operands>, _: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    return { y: swiglu(valuesOf(inputs.gate), valuesOf(inputs.up), arithmetic) };
  }
}

export const SILU_MUL = new SiluMul();
