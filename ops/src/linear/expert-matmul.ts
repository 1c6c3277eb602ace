import { type Multiplicand, multiplyInto } from '@opdiff/harness/bounds/dot';
import { bounded } from '@opdiff/harness/expected';
import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import { flag, type ParamsOf, size } from '@opdiff/harness/params';
import type { Arithmetic } from '@opdiff/harness/precision';
import { seededWeights } from '@opdiff/harness/quant/sources';
import { integers, uniform } from '@opdiff/harness/sources';
import { valuesOf } from '@opdiff/harness/tensor';
import { DOT_BOUND, MATRIX_PARAMS, rowOf, TOKENS, wholeBlocks } from './matrix.ts';

const params = {
  tokens: TOKENS,
  picks: size('experts that each token is sent to', { default: 2, drawUpTo: 9, typical: [6, 8] }),
  experts: size('experts', { default: 5, drawUpTo: 33, typical: [8, 32] }),
  ...MATRIX_PARAMS,
  shared_input: flag('all picks of a token multiply the same input', true),
};
export type Params = ParamsOf<typeof params>;

const operands = {
  w: { access: 'read', type: 'w_type', shape: ({ experts, rows, cols }) => ({ experts, rows, cols }) },
  x: {
    access: 'read',
    type: 'act_type',
    shape: ({ tokens, picks, cols, shared_input }) => ({ tokens, picks: shared_input ? 1 : picks, cols }),
  },
  ids: { access: 'read', type: 'i32', shape: ({ tokens, picks }) => ({ tokens, picks }) },
  y: { access: 'write', type: 'act_type', shape: ({ tokens, picks, rows }) => ({ tokens, picks, rows }) },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

export class ExpertMatmul extends OpSpec<typeof params, Operands> {
  readonly name = 'expert_matmul';
  readonly formula = 'y[t, p, r] = Σ_c w[ids[t, p], r, c] · x[t, shared_input ? 0 : p, c]; an id of −1 gives zeros';
  readonly bound = DOT_BOUND;
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: {
      about: 'values in ±1',
      draw: ({ experts }) => ({ w: seededWeights(0.5), x: uniform(-1, 1), ids: integers(0, experts - 1) }),
    },
  };

  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];

  override repair(params: Params): Partial<Params> {
    return wholeBlocks(params);
  }

  override work({ tokens, picks, rows, cols }: Params): number {
    return tokens * picks * rows * cols;
  }

  reference(inputs: InputsOf<Operands>, params: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    const { tokens, picks, experts, rows, cols, shared_input } = params;
    const x = valuesOf(inputs.x);
    const y = bounded(tokens * picks * rows);
    const vectorsOf = Array.from({ length: experts }, (): Multiplicand[] => []);
    valuesOf(inputs.ids).forEach((expert, slot) => {
      const values = rowOf(x, shared_input ? Math.floor(slot / picks) : slot, cols);
      vectorsOf[expert]?.push({ values, at: slot * rows });
    });
    vectorsOf.forEach((vectors, expert) => {
      multiplyInto(y, { tensor: inputs.w, first: expert * rows, count: rows }, vectors, arithmetic);
    });
    return { y };
  }
}
