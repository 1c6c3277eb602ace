import type {
  Arithmetic,
  EdgeCase,
  Family,
  FaultOf,
  InputsOf,
  OperandTable,
  OutputsOf,
  ParamsOf,
  Tensor,
  Workload,
} from '@opdiff/harness/spec';
import {
  CONVENTIONS,
  choice,
  narrowedRadius,
  OpSpec,
  operandRadius,
  productRadius,
  sigmoid,
  sigmoidRadius,
  size,
  TINY,
  U,
  uniform,
  valuesOf,
  wideRange,
} from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { extremes, swiglu } from './pointwise.ts';
import { sigmoidFaults } from './sigmoid.faults.ts';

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
      return rounded + 2 * U * (Math.abs(a + b) + rounded) + 3 * TINY;
    },
  },
  multiply: {
    value: (a, b) => a * b,
    radius: (a, b, arithmetic) => productRadius(a, operandRadius(a, arithmetic), b, operandRadius(b, arithmetic)),
  },
  gate: {
    value: (a, b) => a * sigmoid(b),
    radius: (a, b, arithmetic) => {
      const shareRadius = sigmoidRadius(b, operandRadius(b, arithmetic), arithmetic);
      return productRadius(a, operandRadius(a, arithmetic), sigmoid(b), shareRadius);
    },
  },
};

/** b, repeated to the size of a. */
function spread(b: Tensor, { rows, cols, broadcast }: Params): Float64Array {
  const values = valuesOf(b);
  return new Float64Array(rows * cols).map(
    (_, i) => values[broadcast === 'column' ? Math.floor(i / cols) : i % values.length],
  );
}

export class Elementwise extends OpSpec<typeof params, Operands> {
  readonly name = 'elementwise';
  readonly formula =
    'add: y = a + b; multiply: y = a · b; gate: y = a · σ(b), with b repeated along the axis that it lacks';
  readonly bound = 'one rounding, to either neighbour; for gate, also |a| times the error of a sigmoid';
  readonly params = params;
  readonly operands = operands;
  override readonly usesTrig = true;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: { about: 'a in ±2 and b in ±4', draw: () => ({ a: uniform(-2, 2), b: uniform(-4, 4) }) },
    wide_range: { about: 'sizes from 2⁻¹² to 2⁷', draw: () => ({ a: wideRange(-12, 7), b: wideRange(-12, 7) }) },
    extremes: {
      about: 'values of b at which an exponential overflows',
      draw: () => ({ a: uniform(-2, 2), b: extremes }),
    },
  };

  readonly cases: EdgeCase<Params>[] = [
    { why: 'one element', rows: 1, cols: 1 },
    ...[3, 63, 64, 257, 1024, 1040].map((cols) => ({ why: 'columns around a tile', rows: 1, cols })),
    ...params.operation.values.flatMap((operation) =>
      params.broadcast.values.map((broadcast) => ({
        why: 'each operation, with each broadcast',
        rows: 5,
        cols: 7,
        operation,
        broadcast,
      })),
    ),
    { why: 'a square hides no mix-up of the axes', rows: 6, cols: 6, broadcast: 'column' },
    { why: 'a bias on a real width', rows: 3, cols: 1024, broadcast: 'row' },
    { why: 'a gate for each head', rows: 8, cols: 256, operation: 'gate', broadcast: 'column' },
    { why: 'small elements beside large ones', input: 'wide_range' },
    { why: 'exponentials overflow', operation: 'gate', input: 'extremes' },
    { why: 'more than 8,192 columns', rows: 2, cols: 8200, broadcast: 'row' },
    { why: 'more than 65,535 rows', rows: 65_537, cols: 2, operation: 'multiply', broadcast: 'column' },
    { why: 'more than 65,535 workgroups of 64', level: 'full', rows: 1025, cols: 4096 },
    { why: 'indices past 2²⁴, divided by an odd width', level: 'full', rows: 2_400_000, cols: 7, broadcast: 'row' },
  ];

  override readonly faults: FaultOf<Params, Operands>[] = [
    ...sigmoidFaults<Params, InputsOf<Operands>>(({ b }, params) =>
      params.operation === 'gate' ? spread(b, params) : undefined,
    ),
    {
      name: 'silu-for-sigmoid',
      class: 'formula',
      looksLike: 'a is multiplied by silu(b) instead of σ(b)',
      outputs: ({ inputs, params, arithmetic }) =>
        params.operation === 'gate'
          ? { y: swiglu(spread(inputs.b, params), valuesOf(inputs.a), arithmetic) }
          : undefined,
    },
    {
      name: 'column-as-row',
      class: 'strides',
      looksLike: 'a column of b is repeated as if it were a row',
      outputs: ({ params, reference }) =>
        params.broadcast === 'column' ? reference({ params: { broadcast: 'row' } }) : undefined,
    },
    {
      name: 'broadcast-ignored',
      class: 'strides',
      looksLike: 'b is read as if it were as large as a',
      outputs: ({ params: { rows, cols, broadcast }, memory, reference }) => {
        if (broadcast === 'none') return undefined;
        const b = { dtype: 'f64', shape: [rows, cols], data: memory('b', 0, rows * cols) } as const;
        return reference({ inputs: { b }, params: { broadcast: 'none' } });
      },
    },
  ];

  override readonly workload: Workload<Params> = { shapes: [{ rows: PROMPT, cols: 1024 }] };

  override honestVariants = async () => (await import('./elementwise.honest.ts')).elementwiseVariants;

  reference(inputs: InputsOf<Operands>, params: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    const a = valuesOf(inputs.a);
    const b = spread(inputs.b, params);
    const { value, radius } = OPERATIONS[params.operation];
    const y = a.map((each, i) => value(each, b[i]));
    return {
      y: { value: y, radius: a.map((each, i) => radius(each, b[i], arithmetic) + narrowedRadius(y[i], arithmetic)) },
    };
  }
}

export const ELEMENTWISE = new Elementwise();
