import { operandRadius } from '@opdiff/harness/bounds/functions';
import { softmaxWeights, weightRadius } from '@opdiff/harness/bounds/softmax';
import { CONVENTIONS } from '@opdiff/harness/conventions';
import { bounded } from '@opdiff/harness/expected';
import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import { type ParamsOf, real, size } from '@opdiff/harness/params';
import type { Arithmetic } from '@opdiff/harness/precision';
import { uniform } from '@opdiff/harness/sources';
import { valuesOf } from '@opdiff/harness/tensor';

const params = {
  rows: size('rows', { default: 3, drawUpTo: 20, typical: [1] }),
  cols: size('elements of a row', { default: 65, drawUpTo: 1100, typical: [128, 256, 1024] }),
  scale: real('multiplies x', { default: 1, draws: [0.125, 0.7, 2.5], range: 'positive' }),
  act_type: CONVENTIONS.act_type,
  in_place: CONVENTIONS.in_place,
  strided: CONVENTIONS.strided,
};
export type Params = ParamsOf<typeof params>;

const operands = {
  x: { access: 'read', type: 'act_type', shape: ({ rows, cols }) => ({ rows, cols }), padded: true },
  y: { access: 'write', type: 'act_type', shape: ({ rows, cols }) => ({ rows, cols }), padded: true },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

export class Softmax extends OpSpec<typeof params, Operands> {
  readonly name = 'softmax';
  readonly formula = 'y = exp(scale · x) / Σ exp(scale · x) over each row; −∞ masks an element';
  readonly bound =
    'y·expm1(d + Σ y·d + R(w)/Z + 6u), where s = scale·x, w = exp(s − m), Z = Σw, R bounds a sum, and d = 2u·|s| + 8u·(1 + m − s + the rises of the running maximum m)';
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: { about: 'unit-scale noise', draw: () => ({ x: uniform(-4, 4) }) },
  };

  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];

  reference(inputs: InputsOf<Operands>, { rows, cols, scale }: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    const x = valuesOf(inputs.x);
    const y = bounded(rows * cols);
    for (let start = 0; start < x.length; start += cols) {
      const row = x.subarray(start, start + cols);
      const scores = row.map((value) => scale * value);
      // A declared format may round x, and its product with the scale.
      const scoreRadii = row.map(
        (value) => scale * operandRadius(value, arithmetic) + operandRadius(scale * value, arithmetic),
      );
      const softmax = softmaxWeights(scores, scoreRadii, arithmetic);
      y.value.set(softmax.weights, start);
      for (let i = 0; i < cols; i++) {
        // It may also round the exponential, and the quotient.
        y.radius[start + i] = weightRadius(softmax, i) + 2 * operandRadius(softmax.weights[i], arithmetic);
      }
    }
    return { y };
  }
}
