import { CONVENTIONS } from '@opdiff/harness/conventions';
import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import { type ParamsOf, size } from '@opdiff/harness/params';
import { elements } from '@opdiff/harness/sources';
import { valuesOf } from '@opdiff/harness/tensor';
import { EXACT, NEW_VALUES, OLD_VALUES, withRows } from './moved.ts';

const params = {
  rows: size('rows to place', { default: 5, drawUpTo: 40, typical: [1] }),
  cols: size('elements of a row', { default: 64, drawUpTo: 520, typical: [128, 512] }),
  capacity: size('rows of the cache', { default: ({ rows }) => rows + 3, drawUpTo: 140 }),
  cache_type: CONVENTIONS.cache_type,
  act_type: CONVENTIONS.act_type,
};
export type Params = ParamsOf<typeof params>;

const operands = {
  x: { access: 'read', type: 'act_type', shape: ({ rows, cols }) => ({ rows, cols }) },
  targets: { access: 'read', type: 'i32', shape: ({ rows }) => ({ rows }) },
  cache: { access: 'update', type: 'cache_type', shape: ({ capacity, cols }) => ({ capacity, cols }) },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

export class ScatterRows extends OpSpec<typeof params, Operands> {
  readonly name = 'scatter_rows';
  readonly formula = 'cache[targets[r]] = x[r]; targets are distinct, and −1 is none';
  readonly bound = EXACT;
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = {
    shuffled: {
      about: 'targets out of order',
      draw: ({ capacity }, stream) => {
        const order = stream.permutation(capacity);
        return { x: NEW_VALUES, cache: OLD_VALUES, targets: elements((row) => order[row] ?? -1) };
      },
    },
  };

  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];

  reference(inputs: InputsOf<Operands>): OutputsOf<Operands> {
    const targets = valuesOf(inputs.targets);
    return { cache: withRows(inputs.cache, inputs.x, (row) => targets[row]) };
  }
}
