import { operandRadius, productRadius, silu, siluRadius } from '@opdiff/harness/bounds/functions';
import { CONVENTIONS } from '@opdiff/harness/conventions';
import { bounded } from '@opdiff/harness/expected';
import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import { type ParamsOf, real, size } from '@opdiff/harness/params';
import type { Arithmetic } from '@opdiff/harness/precision';
import { uniform } from '@opdiff/harness/sources';
import { valuesOf } from '@opdiff/harness/tensor';

const params = {
  count: size('elements', { default: 257, drawUpTo: 4100, typical: [2048, 3072, 3584] }),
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

export class ClampedSwiglu extends OpSpec<typeof params, Operands> {
  readonly name = 'clamped_swiglu';
  readonly formula = 'y = silu(min(gate, limit)) · clamp(up, −limit, limit)';
  readonly bound = 'that of silu_mul, on the clamped operands';
  readonly params = params;
  readonly operands = operands;
  override readonly usesTrig = true;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: { about: 'unit-scale noise', draw: () => ({ gate: uniform(-15, 15), up: uniform(-15, 15) }) },
  };

  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];

  reference(inputs: InputsOf<Operands>, { count, limit }: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    const gates = valuesOf(inputs.gate);
    const ups = valuesOf(inputs.up);
    const y = bounded(count);
    for (let i = 0; i < count; i++) {
      const gate = Math.min(gates[i], limit);
      const up = Math.min(Math.max(ups[i], -limit), limit);
      y.value[i] = silu(gate) * up;
      y.radius[i] = productRadius(silu(gate), siluRadius(gate, arithmetic), up, operandRadius(up, arithmetic));
    }
    return { y };
  }
}
