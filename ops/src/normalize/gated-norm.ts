import { operandRadius, silu, siluRadius } from '@opdiff/harness/bounds/functions';
import { CONVENTIONS } from '@opdiff/harness/conventions';
import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import type { ParamsOf } from '@opdiff/harness/params';
import type { Arithmetic } from '@opdiff/harness/precision';
import { uniform } from '@opdiff/harness/sources';
import { valuesOf } from '@opdiff/harness/tensor';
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

export class GatedNorm extends OpSpec<typeof params, Operands> {
  readonly name = 'gated_norm';
  readonly formula = 'y = x / √(mean(x²) + eps) · weight · silu(gate)';
  readonly bound = 'that of rms_norm and that of silu, joined as in a product';
  readonly params = params;
  readonly operands = operands;
  override readonly usesTrig = true;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: {
      about: 'unit-scale noise',
      draw: () => ({ x: uniform(-2, 2), gate: uniform(-6, 6), weight: uniform(-2, 2) }),
    },
  };

  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];

  reference(inputs: InputsOf<Operands>, { cols, eps }: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    const weight = valuesOf(inputs.weight);
    const gate = valuesOf(inputs.gate);
    const weights = { value: weight, radius: weight.map((each) => operandRadius(each, arithmetic)) };
    const gates = { value: gate.map(silu), radius: gate.map((each) => siluRadius(each, arithmetic)) };
    const normalized = normalizeRows(valuesOf(inputs.x), cols, rootMeanSquare(cols, eps), arithmetic);
    return { y: multiplyBy(multiplyBy(normalized, weights, arithmetic), gates, arithmetic) };
  }
}
