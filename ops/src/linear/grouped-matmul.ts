import type {
  FormulaCase,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
  Workload,
} from '@opdiff/harness/spec';
import { size } from '@opdiff/harness/spec';
import { each } from '../each.ts';
import { firstForAll, readAxesSwapped } from '../fault-tools.ts';
import { MATRIX_PARAMS, MatrixSpec, TOKENS } from './matrix.ts';
import { MATRIX_FAMILIES, PROMPT_SWEEP, probeCases, QUANT_CASES } from './matrix-families.ts';
import { columnTailDropped, LAST_COLUMN_DROPPED, WEIGHTS_TRANSPOSED } from './matrix-faults.ts';

export class GroupedMatmul extends MatrixSpec {
  readonly name = 'grouped_matmul';
  readonly params = {
    tokens: TOKENS,
    groups: size('groups, each with a matrix and an input of its own', { default: 3, drawUpTo: 9, typical: [8] }),
    ...MATRIX_PARAMS,
  };
  readonly inputs = {
    w: { shape: ['groups', 'rows', 'cols'], type: 'w_type' },
    x: ['tokens', 'groups', 'cols'],
  } as const;

  compute({ w, x }: FormulaInputs<GroupedMatmul>): FormulaTensor {
    return w.matmul(x.unsqueeze(-1)).squeeze(-1);
  }

  override readonly formula = 'y[t, g, r] = Σ_c w[g, r, c] · x[t, g, c]';
  override readonly families = MATRIX_FAMILIES;

  override readonly cases: FormulaCase<GroupedMatmul>[] = [
    { why: 'one product', tokens: 1, groups: 1, rows: 1, cols: 1 },
    { why: 'one group is a matmul', tokens: 5, groups: 1, rows: 9, cols: 32 },
    { why: 'as many tokens as groups hides swapped axes from the shapes', tokens: 3, groups: 3, rows: 8, cols: 8 },
    ...each({ why: 'around a tile', tokens: 2, rows: 5, cols: [3, 31, 33, 65, 257], input: 'integers' }),
    ...each({ why: 'a tile of rows must not cross groups', tokens: 9, groups: 2, rows: [15, 17, 65], cols: 12 }),
    { why: "one token in a model's eight groups", tokens: 1, groups: 8, rows: 4, cols: 1024 },
    { why: 'every column counts in a 16-bit accumulator', tokens: 2, rows: 11, cols: 513, input: 'sparse' },
    { why: 'every column counts under 8-bit activations', tokens: 2, rows: 11, cols: 513, input: 'full_scale' },
    { why: 'blocks of inputs that are all zero', rows: 3, input: 'two_terms' },
    { why: 'a few terms dominate', rows: 3, input: 'outliers' },
    { why: 'the sum overflows f16', tokens: 1, groups: 2, rows: 2, cols: 2048, input: 'large' },
    { why: 'a row past 8,192 texels', tokens: 1, groups: 2, rows: 1, cols: 8193, input: 'integers' },
    { why: 'more outputs than one dispatch has workgroups', tokens: 1, groups: 3, rows: 21_846, cols: 1 },
    ...probeCases({ tokens: 1, groups: 2 }),
    { ...PROMPT_SWEEP, groups: 2 },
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

  override readonly faults: FormulaFault<GroupedMatmul>[] = [
    columnTailDropped(32),
    LAST_COLUMN_DROPPED,
    WEIGHTS_TRANSPOSED,
    {
      name: 'first-matrix-for-all',
      class: 'strides',
      looksLike: "every group gets the first group's matrix",
      compute: ({ w, x }) => this.compute({ w: firstForAll(w), x }),
    },
    {
      name: 'input-group-major',
      class: 'strides',
      looksLike: 'x is read as [groups, tokens, cols]',
      compute: ({ w, x }) => this.compute({ w, x: readAxesSwapped(x) }),
    },
  ];

  override readonly workload: Workload<FormulaParams<GroupedMatmul>> = {
    shapes: [{ tokens: 1, groups: 2, rows: 1024, cols: 4096 }],
    flops: ({ tokens, groups, rows, cols }) => 2 * tokens * groups * rows * cols,
  };

  override honestVariants = async () => (await import('./products.honest.ts')).groupedVariants;
}

export const GROUPED_MATMUL = new GroupedMatmul();
