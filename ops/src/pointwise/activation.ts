import { CONVENTIONS } from '@opdiff/harness/conventions';
import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import { choice, type ParamsOf, size } from '@opdiff/harness/params';
import type { Arithmetic } from '@opdiff/harness/precision';
import { uniform } from '@opdiff/harness/sources';
import { valuesOf } from '@opdiff/harness/tensor';
import { CURVES } from './curves.ts';

const params = {
  count: size('elements', { default: 257, drawUpTo: 4100, typical: [2048, 3072, 3584] }),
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
    uniform: { about: 'unit-scale noise', draw: () => ({ x: uniform(-6, 6) }) },
  };

  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];

  reference(inputs: InputsOf<Operands>, { curve }: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    const x = valuesOf(inputs.x);
    const { value, radius } = CURVES[curve];
    return { y: { value: x.map(value), radius: x.map((each) => radius(each, arithmetic)) } };
  }
}
