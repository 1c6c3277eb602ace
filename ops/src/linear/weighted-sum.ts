import { dotInto } from '@opdiff/harness/bounds/dot';
import { CONVENTIONS } from '@opdiff/harness/conventions';
import { bounded } from '@opdiff/harness/expected';
import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import { type ParamsOf, size } from '@opdiff/harness/params';
import type { Arithmetic } from '@opdiff/harness/precision';
import { uniform } from '@opdiff/harness/sources';
import { valuesOf } from '@opdiff/harness/tensor';
import { DOT_BOUND, rowOf, TOKENS } from './matrix.ts';

const params = {
  tokens: TOKENS,
  terms: size('vectors to add up for each token', { default: 4, drawUpTo: 17, typical: [4, 6, 8] }),
  cols: size('elements of each vector', { default: 65, drawUpTo: 1100, typical: [1024, 4096] }),
  act_type: CONVENTIONS.act_type,
};
export type Params = ParamsOf<typeof params>;

const operands = {
  x: { access: 'read', type: 'act_type', shape: ({ tokens, terms, cols }) => ({ tokens, terms, cols }) },
  weights: { access: 'read', type: 'f32', shape: ({ tokens, terms }) => ({ tokens, terms }) },
  y: { access: 'write', type: 'act_type', shape: ({ tokens, cols }) => ({ tokens, cols }) },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

export class WeightedSum extends OpSpec<typeof params, Operands> {
  readonly name = 'weighted_sum';
  readonly formula = 'y[t] = Σ_k weights[t, k] · x[t, k]';
  readonly bound = DOT_BOUND;
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: { about: 'values in ±1', draw: () => ({ x: uniform(-1, 1), weights: uniform(-1, 1) }) },
  };

  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];

  reference(inputs: InputsOf<Operands>, { tokens, terms, cols }: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    const x = valuesOf(inputs.x);
    const weights = valuesOf(inputs.weights);
    const y = bounded(tokens * cols);
    const column = new Float64Array(terms);
    for (let t = 0; t < tokens; t++) {
      const factors = rowOf(weights, t, terms);
      for (let c = 0; c < cols; c++) {
        for (let k = 0; k < terms; k++) column[k] = x[(t * terms + k) * cols + c];
        dotInto(y, t * cols + c, factors, column, arithmetic);
      }
    }
    return { y };
  }
}
