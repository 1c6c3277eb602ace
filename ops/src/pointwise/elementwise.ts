import {
  accumulatorError,
  operandRadius,
  productRadius,
  sigmoid,
  sigmoidRadius,
} from '@opdiff/harness/bounds/functions';
import { TINY } from '@opdiff/harness/bounds/units';
import { CONVENTIONS } from '@opdiff/harness/conventions';
import { bounded } from '@opdiff/harness/expected';
import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import { choice, type ParamsOf, size } from '@opdiff/harness/params';
import type { Arithmetic } from '@opdiff/harness/precision';
import { uniform } from '@opdiff/harness/sources';
import { valuesOf } from '@opdiff/harness/tensor';

const params = {
  rows: size('rows', { default: 3, drawUpTo: 40, typical: [1] }),
  cols: size('elements of a row', { default: 65, drawUpTo: 1100, typical: [128, 1024] }),
  operation: choice('a + b, a · b or a · σ(b)', ['add', 'multiply', 'gate']),
  broadcast: choice('b is as large as a, one row for all rows, or one column for all columns', [
    'none',
    'row',
    'column',
  ]),
  act_type: CONVENTIONS.act_type,
};
export type Params = ParamsOf<typeof params>;

const operands = {
  a: { access: 'read', type: 'act_type', shape: ({ rows, cols }) => ({ rows, cols }) },
  b: {
    access: 'read',
    type: 'act_type',
    shape: ({ rows, cols, broadcast }) => ({
      rows: broadcast === 'row' ? 1 : rows,
      cols: broadcast === 'column' ? 1 : cols,
    }),
  },
  y: { access: 'write', type: 'act_type', shape: ({ rows, cols }) => ({ rows, cols }) },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

interface Operation {
  value(a: number, b: number): number;
  radius(a: number, b: number, arithmetic: Arithmetic): number;
}

const OPERATIONS: Readonly<Record<Params['operation'], Operation>> = {
  add: {
    value: (a, b) => a + b,
    radius: (a, b, arithmetic) => {
      const rounded = operandRadius(a, arithmetic) + operandRadius(b, arithmetic);
      // Either neighbour is two roundings to nearest away; both operands and the sum may be flushed.
      return rounded + 2 * accumulatorError(arithmetic) * (Math.abs(a + b) + rounded) + 3 * TINY;
    },
  },
  multiply: {
    value: (a, b) => a * b,
    radius: (a, b, arithmetic) => productRadius(a, operandRadius(a, arithmetic), b, operandRadius(b, arithmetic)),
  },
  gate: {
    value: (a, b) => a * sigmoid(b),
    radius: (a, b, arithmetic) => {
      const shareRadius =
        sigmoidRadius(b, operandRadius(b, arithmetic), arithmetic) + operandRadius(sigmoid(b), arithmetic);
      return productRadius(a, operandRadius(a, arithmetic), sigmoid(b), shareRadius);
    },
  },
};

export class Elementwise extends OpSpec<typeof params, Operands> {
  readonly name = 'elementwise';
  readonly formula =
    'add: y = a + b; multiply: y = a · b; gate: y = a · σ(b), with b repeated along the axis that it lacks';
  readonly bound = 'one rounding, to either neighbour; for gate, also |a| times the error of a sigmoid';
  readonly params = params;
  readonly operands = operands;
  override readonly usesTrig = true;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: { about: 'unit-scale noise', draw: () => ({ a: uniform(-2, 2), b: uniform(-4, 4) }) },
  };

  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];

  reference(
    inputs: InputsOf<Operands>,
    { rows, cols, operation, broadcast }: Params,
    arithmetic: Arithmetic,
  ): OutputsOf<Operands> {
    const a = valuesOf(inputs.a);
    const b = valuesOf(inputs.b);
    const { value, radius } = OPERATIONS[operation];
    const y = bounded(rows * cols);
    for (let i = 0; i < a.length; i++) {
      const other = b[broadcast === 'column' ? Math.floor(i / cols) : i % b.length];
      y.value[i] = value(a[i], other);
      y.radius[i] = radius(a[i], other, arithmetic);
    }
    return { y };
  }
}
