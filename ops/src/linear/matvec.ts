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
import { DOT_BOUND, MATRIX_PARAMS, wholeBlocks } from './matrix.ts';

const params = { ...MATRIX_PARAMS, strided: CONVENTIONS.strided };
export type Params = ParamsOf<typeof params>;

const operands = {
  w: { access: 'read', type: 'w_type', shape: ({ rows, cols }) => ({ rows, cols }), padded: true },
  x: { access: 'read', type: 'act_type', shape: ({ cols }) => ({ cols }) },
  y: { access: 'write', type: 'act_type', shape: ({ rows }) => ({ rows }) },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

export class Matvec extends OpSpec<typeof params, Operands> {
  readonly name = 'matvec';
  readonly formula = 'y[r] = Σ_c w[r, c] · x[c]';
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

  reference({ w, x }: InputsOf<Operands>, { rows }: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    const y = bounded(rows);
    multiplyInto(y, { tensor: w, first: 0, count: rows }, [{ values: valuesOf(x), at: 0 }], arithmetic);
    return { y };
  }
}
