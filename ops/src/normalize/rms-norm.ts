import { operandRadius } from '@opdiff/harness/bounds/functions';
import { U } from '@opdiff/harness/bounds/units';
import { CONVENTIONS } from '@opdiff/harness/conventions';
import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import { flag, type ParamsOf, real } from '@opdiff/harness/params';
import type { Arithmetic } from '@opdiff/harness/precision';
import { uniform } from '@opdiff/harness/sources';
import { valuesOf } from '@opdiff/harness/tensor';
import { EPS, multiplyBy, NORM_SIZES, normalizeRows, rootMeanSquare } from './normalize.ts';

const params = {
  ...NORM_SIZES,
  eps: EPS,
  weight_offset: real('added to each weight', { default: 0, draws: [1, 0.5] }),
  has_weight: flag('the result is scaled by a weight for each column', true),
  act_type: CONVENTIONS.act_type,
  in_place: CONVENTIONS.in_place,
  strided: CONVENTIONS.strided,
};
export type Params = ParamsOf<typeof params>;

const operands = {
  x: { access: 'read', type: 'act_type', shape: ({ rows, cols }) => ({ rows, cols }), padded: true },
  weight: { access: 'read', type: 'f32', shape: ({ cols }) => ({ cols }), present: ({ has_weight }) => has_weight },
  y: { access: 'write', type: 'act_type', shape: ({ rows, cols }) => ({ rows, cols }), padded: true },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

export class RmsNorm extends OpSpec<typeof params, Operands> {
  readonly name = 'rms_norm';
  readonly formula = 'y = x / √(mean(x²) + eps), times weight_offset + weight if there is a weight';
  readonly bound =
    '|y|·(R(x²) / (2·cols·v) + 24u) + 2u·|x|·(|weight_offset| + |weight|)/√v, where v = mean(x²) + eps and R bounds a sum';
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: { about: 'unit-scale noise', draw: () => ({ x: uniform(-2, 2), weight: uniform(-2, 2) }) },
  };

  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];

  reference(
    inputs: InputsOf<Operands>,
    { cols, eps, weight_offset }: Params,
    arithmetic: Arithmetic,
  ): OutputsOf<Operands> {
    const y = normalizeRows(valuesOf(inputs.x), cols, rootMeanSquare(cols, eps), arithmetic);
    if (inputs.weight === undefined) return { y };
    const weight = valuesOf(inputs.weight);
    const value = weight.map((each) => weight_offset + each);
    const radius = weight.map((each) => {
      // A kernel may multiply by the offset and by the weight apart, and then their sum's errors do not cancel.
      const size = Math.abs(weight_offset) + Math.abs(each);
      return 2 * U * size + 2 * operandRadius(size, arithmetic);
    });
    return { y: multiplyBy(y, { value, radius }, arithmetic) };
  }
}
