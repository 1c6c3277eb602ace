import { CONVENTIONS } from '@opdiff/harness/conventions';
import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import { choice, type ParamsOf } from '@opdiff/harness/params';
import type { Arithmetic } from '@opdiff/harness/precision';
import { uniform } from '@opdiff/harness/sources';
import { valuesOf } from '@opdiff/harness/tensor';
import { EPS, NORM_SIZES, normalizeRows, type SquaredDivisor } from './normalize.ts';

const params = {
  ...NORM_SIZES,
  eps: EPS,
  eps_mode: choice('eps is added inside the root, or is the least that the root may be', ['inside', 'floor']),
  act_type: CONVENTIONS.act_type,
};
export type Params = ParamsOf<typeof params>;

const operands = {
  x: { access: 'read', type: 'act_type', shape: ({ rows, cols }) => ({ rows, cols }) },
  y: { access: 'write', type: 'act_type', shape: ({ rows, cols }) => ({ rows, cols }) },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

export class L2Norm extends OpSpec<typeof params, Operands> {
  readonly name = 'l2_norm';
  readonly formula = 'inside: y = x / √(Σx² + eps); floor: y = x / max(√Σx², eps)';
  readonly bound = '|y|·(R(x²) / 2v + 22u), where v is the square of the divisor and R bounds a sum';
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: { about: 'unit-scale noise', draw: () => ({ x: uniform(-2, 2) }) },
  };

  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];

  reference(inputs: InputsOf<Operands>, { cols, eps, eps_mode }: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    const divisor: SquaredDivisor = (squares) => (eps_mode === 'inside' ? squares + eps : Math.max(squares, eps * eps));
    return { y: normalizeRows(valuesOf(inputs.x), cols, divisor, arithmetic) };
  }
}
