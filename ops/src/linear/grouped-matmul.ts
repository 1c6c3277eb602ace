import { multiplyInto } from '@opdiff/harness/bounds/dot';
import { bounded } from '@opdiff/harness/expected';
import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import { type ParamsOf, size } from '@opdiff/harness/params';
import type { Arithmetic } from '@opdiff/harness/precision';
import { seededWeights } from '@opdiff/harness/quant/sources';
import { uniform } from '@opdiff/harness/sources';
import { valuesOf } from '@opdiff/harness/tensor';
import { DOT_BOUND, MATRIX_PARAMS, rowOf, TOKENS, wholeBlocks } from './matrix.ts';

const params = {
  tokens: TOKENS,
  groups: size('groups, each with a matrix and an input of its own', { default: 3, drawUpTo: 9, typical: [8] }),
  ...MATRIX_PARAMS,
};
export type Params = ParamsOf<typeof params>;

const operands = {
  w: { access: 'read', type: 'w_type', shape: ({ groups, rows, cols }) => ({ groups, rows, cols }) },
  x: { access: 'read', type: 'act_type', shape: ({ tokens, groups, cols }) => ({ tokens, groups, cols }) },
  y: { access: 'write', type: 'act_type', shape: ({ tokens, groups, rows }) => ({ tokens, groups, rows }) },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

export class GroupedMatmul extends OpSpec<typeof params, Operands> {
  readonly name = 'grouped_matmul';
  readonly formula = 'y[t, g, r] = Σ_c w[g, r, c] · x[t, g, c]';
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

  override work({ tokens, groups, rows, cols }: Params): number {
    return tokens * groups * rows * cols;
  }

  reference(inputs: InputsOf<Operands>, params: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    const { tokens, groups, rows, cols } = params;
    const x = valuesOf(inputs.x);
    const y = bounded(tokens * groups * rows);
    for (let group = 0; group < groups; group++) {
      const slots = Array.from({ length: tokens }, (_, t) => t * groups + group);
      const vectors = slots.map((slot) => ({ values: rowOf(x, slot, cols), at: slot * rows }));
      multiplyInto(y, { tensor: inputs.w, first: group * rows, count: rows }, vectors, arithmetic);
    }
    return { y };
  }
}
