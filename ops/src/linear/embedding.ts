import { U } from '@opdiff/harness/bounds/units';
import { isQuant } from '@opdiff/harness/dtype';
import { exact } from '@opdiff/harness/expected';
import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import type { ParamsOf } from '@opdiff/harness/params';
import { seededWeights } from '@opdiff/harness/quant/sources';
import { integers } from '@opdiff/harness/sources';
import { readValues, valuesOf } from '@opdiff/harness/tensor';
import { MATRIX_PARAMS, rowOf, TOKENS, wholeBlocks } from './matrix.ts';

const params = { tokens: TOKENS, ...MATRIX_PARAMS };
export type Params = ParamsOf<typeof params>;

const operands = {
  w: { access: 'read', type: 'w_type', shape: ({ rows, cols }) => ({ rows, cols }) },
  ids: { access: 'read', type: 'i32', shape: ({ tokens }) => ({ tokens }) },
  y: { access: 'write', type: 'act_type', shape: ({ tokens, cols }) => ({ tokens, cols }) },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

export class Embedding extends OpSpec<typeof params, Operands> {
  readonly name = 'embedding';
  readonly formula = 'y[t] = w[ids[t]]';
  readonly bound = 'exact for float rows; one rounding for quantized ones';
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: { about: 'values in ±1', draw: ({ rows }) => ({ w: seededWeights(0.5), ids: integers(0, rows - 1) }) },
  };

  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];

  override repair(params: Params): Partial<Params> {
    return wholeBlocks(params);
  }

  reference({ w, ids }: InputsOf<Operands>, { tokens, cols }: Params): OutputsOf<Operands> {
    const y = new Float64Array(tokens * cols);
    valuesOf(ids).forEach((id, t) => {
      readValues(w, id * cols, rowOf(y, t, cols));
    });
    return { y: isQuant(w.dtype) ? { value: y, radius: y.map((value) => 2 * U * Math.abs(value)) } : exact(y) };
  }
}
