import type {
  Arithmetic,
  EdgeCase,
  Family,
  FaultOf,
  InputsOf,
  OperandTable,
  OutputsOf,
  ParamsOf,
  Tensor,
  Workload,
} from '@opdiff/harness/spec';
import { CONVENTIONS, OpSpec, real, uniform, valuesOf } from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { COUNT, COUNT_CASES, extremes, swiglu } from './pointwise.ts';
import { sigmoidFaults } from './sigmoid.faults.ts';

const params = {
  count: COUNT,
  limit: real('the largest gate, and the largest size of up', { default: 10, draws: [0.75, 3, 7], range: 'positive' }),
  act_type: CONVENTIONS.act_type,
};
export type Params = ParamsOf<typeof params>;

const operands = {
  gate: { access: 'read', type: 'act_type', shape: ({ count }) => ({ count }) },
  up: { access: 'read', type: 'act_type', shape: ({ count }) => ({ count }) },
  y: { access: 'write', type: 'act_type', shape: ({ count }) => ({ count }) },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

function clamped(operand: Tensor, low: number, high: number): Float64Array {
  return valuesOf(operand).map((value) => Math.min(Math.max(value, low), high));
}

/** The lowest and highest value that an operand keeps, in limits. */
type Range = readonly [low: number, high: number];

function withClamps(gate: Range, up: Range): FaultOf<Params, Operands>['outputs'] {
  return ({ inputs, params: { limit }, arithmetic }) => ({
    y: swiglu(
      clamped(inputs.gate, gate[0] * limit, gate[1] * limit),
      clamped(inputs.up, up[0] * limit, up[1] * limit),
      arithmetic,
    ),
  });
}

export class ClampedSwiglu extends OpSpec<typeof params, Operands> {
  readonly name = 'clamped_swiglu';
  readonly formula = 'y = silu(min(gate, limit)) · clamp(up, −limit, limit)';
  readonly bound = 'that of silu_mul, on the clamped operands';
  readonly params = params;
  readonly operands = operands;
  override readonly usesTrig = true;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: {
      about: 'a third of each operand is past the limit',
      draw: ({ limit }) => {
        // The product of two such operands still fits in f16.
        const reach = Math.min(1.5 * limit, 250);
        return { gate: uniform(-reach, reach), up: uniform(-reach, reach) };
      },
    },
    small: { about: 'operands in ±2', draw: () => ({ gate: uniform(-2, 2), up: uniform(-2, 2) }) },
    extremes: {
      about: 'gates at which an exponential overflows',
      draw: () => ({ gate: extremes, up: uniform(-20, 20) }),
    },
  };

  readonly cases: EdgeCase<Params>[] = [
    ...COUNT_CASES,
    { why: 'nothing reaches the limit', input: 'small' },
    { why: 'a low limit, below which silu is far from flat', limit: 0.75 },
    { why: 'the gate has no lower clamp', count: 64, input: 'extremes' },
    { why: 'a limit so high that exponentials overflow', count: 64, limit: 100, input: 'extremes' },
  ];

  override readonly faults: FaultOf<Params, Operands>[] = [
    ...sigmoidFaults<Params, InputsOf<Operands>>(({ gate }, { limit }) => clamped(gate, -Infinity, limit)),
    {
      name: 'operands-swapped',
      class: 'formula',
      looksLike: 'silu is applied to up instead of gate',
      outputs: ({ inputs, reference }) => reference({ inputs: { gate: inputs.up, up: inputs.gate } }),
    },
    {
      name: 'gate-clamped-below',
      class: 'formula',
      looksLike: 'the gate is clamped from below too',
      outputs: withClamps([-1, 1], [-1, 1]),
    },
    {
      name: 'gate-not-clamped',
      class: 'param ignored',
      looksLike: 'the gate is not clamped',
      outputs: withClamps([-Infinity, Infinity], [-1, 1]),
    },
    {
      name: 'up-clamped-above-only',
      class: 'formula',
      looksLike: 'up is not clamped from below',
      outputs: withClamps([-Infinity, 1], [-Infinity, 1]),
    },
    {
      name: 'limit-ignored',
      class: 'param ignored',
      looksLike: 'nothing is clamped',
      outputs: ({ reference }) => reference({ params: { limit: Infinity } }),
    },
  ];

  override readonly workload: Workload<Params> = { shapes: [{ count: PROMPT * 2048 }] };

  override honestVariants = async () => (await import('./swiglu.honest.ts')).clampedSwigluVariants;

  reference(inputs: InputsOf<Operands>, { limit }: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    return { y: swiglu(clamped(inputs.gate, -Infinity, limit), clamped(inputs.up, -limit, limit), arithmetic) };
  }
}

export const CLAMPED_SWIGLU = new ClampedSwiglu();
