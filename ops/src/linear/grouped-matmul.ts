import type {
  Arithmetic,
  EdgeCase,
  Family,
  FaultOf,
  InputsOf,
  OperandTable,
  OutputsOf,
  ParamsOf,
  Workload,
} from '@opdiff/harness/spec';
import { bounded, multiplyInto, OpSpec, size, valuesOf } from '@opdiff/harness/spec';
import { gathered, swappedAxes } from '../fault-tools.ts';
import { rowOf } from '../rows.ts';
import { DOT_BOUND, MATRIX_PARAMS, TOKENS, wholeBlocks } from './matrix.ts';
import { MATRIX_FAMILIES, QUANT_CASES } from './matrix-families.ts';
import { columnTailDropped, LAST_COLUMN_DROPPED, WEIGHTS_TRANSPOSED } from './matrix-faults.ts';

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

  readonly families: Record<string, Family<Params, Operands>> = MATRIX_FAMILIES;

  readonly cases: EdgeCase<Params>[] = [
    { why: 'one product', tokens: 1, groups: 1, rows: 1, cols: 1 },
    { why: 'one group is a matmul', tokens: 5, groups: 1, rows: 9, cols: 32 },
    { why: 'as many tokens as groups hides swapped axes from the shapes', tokens: 3, groups: 3, rows: 8, cols: 8 },
    ...[3, 31, 33, 65, 257].map((cols) => ({ why: 'around a tile', tokens: 2, rows: 5, cols, input: 'integers' })),
    ...[15, 17, 65].map((rows) => ({
      why: 'a tile of rows must not cross groups',
      tokens: 9,
      groups: 2,
      rows,
      cols: 12,
    })),
    { why: "one token in a model's eight groups", tokens: 1, groups: 8, rows: 4, cols: 1024 },
    { why: 'every column counts in a 16-bit accumulator', tokens: 2, rows: 11, cols: 513, input: 'sparse' },
    { why: 'every column counts under 8-bit activations', tokens: 2, rows: 11, cols: 513, input: 'full_scale' },
    { why: 'blocks of inputs that are all zero', rows: 3, input: 'two_terms' },
    { why: 'a few terms dominate', rows: 3, input: 'outliers' },
    { why: 'the sum overflows f16', tokens: 1, groups: 2, rows: 2, cols: 2048, input: 'large' },
    { why: 'a row past 8,192 texels', tokens: 1, groups: 2, rows: 1, cols: 8193, input: 'integers' },
    { why: 'more outputs than one dispatch has workgroups', tokens: 1, groups: 3, rows: 21_846, cols: 1 },
    ...QUANT_CASES.map((row) => ({ ...row, tokens: 2, groups: 2 })),
    {
      why: "a model's output projection, past 128 MiB in f32",
      tokens: 2,
      groups: 8,
      rows: 1025,
      cols: 4096,
      level: 'full',
    },
  ];

  override readonly faults: FaultOf<Params, Operands>[] = [
    columnTailDropped(32),
    LAST_COLUMN_DROPPED,
    WEIGHTS_TRANSPOSED,
    {
      name: 'first-matrix-for-all',
      class: 'strides',
      looksLike: "every group gets the first group's matrix",
      outputs: ({ params: { rows, cols }, inputs, reference }) =>
        reference({ inputs: { w: gathered(inputs.w, (i) => i % (rows * cols)) } }),
    },
    {
      name: 'input-group-major',
      class: 'strides',
      looksLike: 'x is read as [groups, tokens, cols]',
      outputs: ({ params: { tokens, groups, cols }, inputs, reference }) =>
        reference({ inputs: { x: gathered(inputs.x, (i) => swappedAxes(i, tokens, groups, cols)) } }),
    },
  ];

  override readonly workload: Workload<Params> = {
    shapes: [{ tokens: 1, groups: 2, rows: 1024, cols: 4096 }],
    flops: ({ tokens, groups, rows, cols }) => 2 * tokens * groups * rows * cols,
  };

  override honestVariants = async () => (await import('./products.honest.ts')).groupedVariants;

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

export const GROUPED_MATMUL = new GroupedMatmul();
