import { multiplyInto } from '@opdiff/harness/bounds/dot';
import { CONVENTIONS } from '@opdiff/harness/conventions';
import { bounded } from '@opdiff/harness/expected';
import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import type { ParamsOf } from '@opdiff/harness/params';
import type { Arithmetic } from '@opdiff/harness/precision';
import { seededWeights } from '@opdiff/harness/quant/sources';
import { uniform } from '@opdiff/harness/sources';
import { valuesOf } from '@opdiff/harness/tensor';
import { DOT_BOUND, MATRIX_PARAMS, rowOf, TOKENS, wholeBlocks } from './matrix.ts';

const params = { tokens: TOKENS, ...MATRIX_PARAMS, strided: CONVENTIONS.strided };
export type Params = ParamsOf<typeof params>;

const operands = {
  w: { access: 'read', type: 'w_type', shape: ({ rows, cols }) => ({ rows, cols }), padded: true },
  x: { access: 'read', type: 'act_type', shape: ({ tokens, cols }) => ({ tokens, cols }), padded: true },
  y: { access: 'write', type: 'act_type', shape: ({ tokens, rows }) => ({ tokens, rows }), padded: true },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

export class Matmul extends OpSpec<typeof params, Operands> {
  readonly name = 'matmul';
  readonly formula = 'y[t, r] = Σ_c w[r, c] · x[t, c]';
  readonly bound = DOT_BOUND;
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: { about: 'values in ±1', draw: () => ({ w: seededWeights(0.5), x: uniform(-1, 1) }) },
  };

  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];

  override repair(params: Params): Partial<Params> {
    return wholeBlocks(params);
  }

  override work({ tokens, rows, cols }: Params): number {
    return tokens * rows * cols;
  }

  reference(inputs: InputsOf<Operands>, { tokens, rows, cols }: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    const x = valuesOf(inputs.x);
    const y = bounded(tokens * rows);
    const vectors = Array.from({ length: tokens }, (_, t) => ({ values: rowOf(x, t, cols), at: t * rows }));
    multiplyInto(y, { tensor: inputs.w, first: 0, count: rows }, vectors, arithmetic);
    return { y };
  }
}
