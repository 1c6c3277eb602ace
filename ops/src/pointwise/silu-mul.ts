import { operandRounding, TINY, U } from '@opdiff/harness/bounds/units';
import { CONVENTIONS } from '@opdiff/harness/conventions';
import { bounded } from '@opdiff/harness/expected';
import {
  type EdgeCase,
  type Family,
  type FaultOf,
  type InputsOf,
  OpSpec,
  type OutputsOf,
} from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import { type ParamsOf, size } from '@opdiff/harness/params';
import type { Arithmetic } from '@opdiff/harness/precision';
import { oneOf, uniform } from '@opdiff/harness/sources';
import { valuesOf } from '@opdiff/harness/tensor';

const params = {
  count: size('elements', { default: 257, drawUpTo: 4100, typical: [3072, 3584] }),
  act_type: CONVENTIONS.act_type,
};
type Params = ParamsOf<typeof params>;

const operands = {
  gate: { access: 'read', type: 'act_type', shape: ({ count }) => ({ count }) },
  up: { access: 'read', type: 'act_type', shape: ({ count }) => ({ count }) },
  y: { access: 'write', type: 'act_type', shape: ({ count }) => ({ count }) },
} satisfies OperandTable<Params>;
type Operands = typeof operands;

export class SiluMul extends OpSpec<typeof params, Operands> {
  readonly name = 'silu_mul';
  readonly formula = 'y = gate · σ(gate) · up';
  readonly bound = '|y|·u·(12 + 8·(1 + |gate|)·σ(−gate)), plus flushed subnormals';
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: { about: 'gates in ±6', draw: () => ({ gate: uniform(-6, 6), up: uniform(-2, 2) }) },
    extremes: {
      about: 'gates at which an exponential overflows f16 or f32',
      draw: () => ({ gate: oneOf([0, 11, -11, 44, -44, 89, -89, 1000, -1000]), up: uniform(-2, 2) }),
    },
  };

  readonly cases: EdgeCase<Params>[] = [
    ...[1, 3, 63, 64, 65, 255, 256, 257].map((count) => ({ why: 'around a tile', count })),
    { why: 'exponentials overflow', count: 64, input: 'extremes' },
  ];

  override readonly faults: FaultOf<Params, Operands>[] = [
    {
      name: 'operands-swapped',
      class: 'formula',
      looksLike: 'silu is applied to up instead of gate',
      outputs: ({ inputs, reference }) => reference({ inputs: { gate: inputs.up, up: inputs.gate } }),
    },
  ];

  reference(inputs: InputsOf<Operands>, { count }: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    const gate = valuesOf(inputs.gate);
    const up = valuesOf(inputs.up);
    const { relative } = operandRounding(arithmetic);
    const y = bounded(count);
    for (let i = 0; i < count; i++) {
      const sigmoid = 1 / (1 + Math.exp(-gate[i]));
      const sensitivity = (1 + Math.abs(gate[i])) * (1 - sigmoid);
      const flushed = 2 * TINY * (1 + Math.abs(gate[i])) * (1 + Math.abs(up[i]));
      y.value[i] = gate[i] * sigmoid * up[i];
      y.radius[i] = Math.abs(y.value[i]) * (U * (12 + 8 * sensitivity) + relative * (2 + sensitivity)) + flushed;
    }
    return { y };
  }
}
