import { FLOAT_TYPES } from '@opdiff/harness/dtype';
import { exact } from '@opdiff/harness/expected';
import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import { convention, type ParamsOf, size } from '@opdiff/harness/params';
import { readValues } from '@opdiff/harness/tensor';
import { EXACT, NEW_VALUES } from './moved.ts';

const params = {
  count: size('elements', { default: 257, drawUpTo: 4100, typical: [1024, 4096] }),
  from_type: convention('the format of x', FLOAT_TYPES),
  to_type: convention('the format of y', FLOAT_TYPES),
};
export type Params = ParamsOf<typeof params>;

const operands = {
  x: { access: 'read', type: 'from_type', shape: ({ count }) => ({ count }) },
  y: { access: 'write', type: 'to_type', shape: ({ count }) => ({ count }) },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

export class Cast extends OpSpec<typeof params, Operands> {
  readonly name = 'cast';
  readonly formula = 'y = x, in another format';
  readonly bound = EXACT;
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: { about: 'values in ±2', draw: () => ({ x: NEW_VALUES }) },
  };

  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];

  reference({ x }: InputsOf<Operands>, { count }: Params): OutputsOf<Operands> {
    return { y: exact(readValues(x, 0, new Float64Array(count))) };
  }
}
