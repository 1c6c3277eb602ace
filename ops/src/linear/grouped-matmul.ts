import { addmm } from '@opdiff/harness/formula/bias';
import type {
  FormulaCase,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
  Workload,
} from '@opdiff/harness/spec';
import { arange, CONVENTIONS, convention, roundUp, size, tabulate } from '@opdiff/harness/spec';
import { each } from '../each.ts';
import { firstForAll, readAxesSwapped } from '../fault-tools.ts';
import { LAYOUT_FAULTS, X_TRANSPOSED_IGNORED } from './layout-faults.ts';
import { MATRIX_PARAMS, TOKENS } from './matrix.ts';
import { MATRIX_FAMILIES, PROMPT_SWEEP, probeCases, QUANT_CASES } from './matrix-families.ts';
import { columnTailDropped, LAST_COLUMN_DROPPED, WEIGHTS_TRANSPOSED } from './matrix-faults.ts';
import {
  biasCases,
  type Factors,
  inEveryLayout,
  inputShape,
  layoutCases,
  PRODUCT_CONVENTIONS,
  ProductSpec,
  plainViews,
  weightShape,
  X_TRANSPOSED,
} from './product-layout.ts';
import { FIRST_SCALES_FOR_ALL } from './scale-faults.ts';

type Params = FormulaParams<GroupedMatmul>;

/** Of inputs in the plain layout. */
function product({ w, x, bias }: Factors<FormulaTensor>, { groups, group_major }: Params): FormulaTensor {
  const sharers = groups / w.shape[0];
  const matrixOfGroup = tabulate([groups], (group) => Math.floor(group / sharers));
  const matrices = sharers === 1 ? w : w.indexSelect(0, matrixOfGroup);
  const y = addmm(bias?.unsqueeze(-1), matrices, x.unsqueeze(-1)).squeeze(-1);
  return group_major ? y.transpose(0, 1) : y;
}

export class GroupedMatmul extends ProductSpec {
  readonly name = 'grouped_matmul';
  readonly params = {
    tokens: TOKENS,
    groups: size('groups, each with a product of its own', { default: 3, drawUpTo: 9, typical: [8] }),
    ...MATRIX_PARAMS,
    strided: CONVENTIONS.strided,
    ...PRODUCT_CONVENTIONS,
    x_transposed: X_TRANSPOSED,
    group_major: convention('x and y have groups as their first axis and tokens as their second, as in torch.bmm', [
      false,
      true,
    ]),
    w_broadcast: convention('w has fewer matrices than there are groups, and neighbouring groups share one', [
      false,
      true,
    ]),
    matrices: size('matrices in w; a divisor of groups', {
      default: ({ groups, w_broadcast }) => (w_broadcast ? 1 : groups),
      drawUpTo: 4,
      added: true,
      when: 'w_broadcast',
    }),
    x_broadcast: convention('all groups of a token have the same input: that axis of x has size 1', [false, true]),
  };
  readonly inputs = {
    w: {
      shape: (params: Params) =>
        weightShape(params, params.w_broadcast ? { matrices: params.matrices } : { groups: params.groups }),
      type: 'w_type',
    },
    x: (params: Params) => inputShape(params, { groups: params.x_broadcast ? 1 : params.groups }),
    bias: { shape: ['groups', 'rows'], when: 'has_bias' },
  } as const;

  compute(inputs: FormulaInputs<GroupedMatmul>, params: Params): FormulaTensor {
    return product(plainViews(inputs, params), params);
  }

  override readonly formula =
    'y[t, g, r] = Σ_c w[m, r, c] · x[t, x_broadcast ? 0 : g, c], plus bias[g, r] under has_bias; m is g, or under ' +
    'w_broadcast ⌊g / (groups / matrices)⌋. Under x_transposed, x is [groups, cols, tokens] with or without group_major';
  override readonly families = inEveryLayout(MATRIX_FAMILIES);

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
    ...biasCases({ tokens: 2, groups: 2 }),
    ...layoutCases({ tokens: 5, groups: 3 }, [{ w_transposed: true }, { x_transposed: true }, { group_major: true }]),
    { why: 'one input for all groups', tokens: 5, rows: 9, cols: 35, input: 'sweep', x_broadcast: true },
    ...each({
      why: 'groups share one matrix, or two, or three',
      tokens: 2,
      groups: 6,
      matrices: [1, 2, 3],
      rows: 5,
      cols: 32,
      w_broadcast: true,
    }),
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
      compute: (inputs, params) => this.compute({ ...inputs, w: firstForAll(inputs.w) }, params),
    },
    {
      name: 'first-input-for-all',
      class: 'strides',
      looksLike: "every group gets the first group's input",
      compute(inputs, params) {
        const plain = plainViews(inputs, params);
        return product({ ...plain, x: plain.x.narrow(1, 0, 1) }, params);
      },
    },
    {
      name: 'first-bias-for-all',
      class: 'strides',
      looksLike: "every group gets the first group's bias",
      compute: ({ bias, ...inputs }, params) => bias && this.compute({ ...inputs, bias: firstForAll(bias) }, params),
    },
    {
      name: 'matrix-by-remainder',
      class: 'head mapping',
      looksLike: 'group g takes matrix g % matrices, although neighbouring groups share one',
      compute(inputs, params) {
        const { w, ...plain } = plainViews(inputs, params);
        return product({ ...plain, w: w.indexSelect(0, arange(params.groups).remainder(params.matrices)) }, params);
      },
    },
    {
      name: 'x-broadcast-ignored',
      class: 'param ignored',
      looksLike: 'x is read as if each group had an input of its own',
      outputs({ params, memory, reference }) {
        const { tokens, groups, cols, x_broadcast, strided } = params;
        if (!x_broadcast || strided) return undefined;
        const shape = Object.values(inputShape(params, { groups }));
        return reference({ inputs: { x: { dtype: 'f64', shape, data: memory('x', 0, tokens * groups * cols) } } });
      },
    },
    FIRST_SCALES_FOR_ALL,
    ...LAYOUT_FAULTS,
    X_TRANSPOSED_IGNORED,
    {
      name: 'group-major-ignored',
      class: 'param ignored',
      looksLike: 'x and y are taken to have tokens as their first axis, although they are group-major',
      compute: (inputs, params) => {
        const { tokens, groups, rows, cols, group_major, x_transposed } = params;
        if (!group_major) return undefined;
        const x = x_transposed ? inputs.x : inputs.x.reshape(tokens, -1, cols);
        return this.compute({ ...inputs, x }, { ...params, group_major: false }).reshape(groups, tokens, rows);
      },
    },
    {
      name: 'input-group-major',
      class: 'strides',
      looksLike: 'x is read as [groups, tokens, cols]',
      compute: (inputs, params) =>
        params.group_major || params.x_transposed
          ? undefined
          : this.compute({ ...inputs, x: readAxesSwapped(inputs.x) }, params),
    },
  ];

  override readonly workload: Workload<Params> = {
    shapes: [{ tokens: 1, groups: 2, rows: 1024, cols: 4096 }],
    flops: ({ tokens, groups, rows, cols }) => 2 * tokens * groups * rows * cols,
  };

  override honestVariants = async () => (await import('./products.honest.ts')).groupedVariants;

  override problem(params: Params): string | undefined {
    const { groups, matrices } = params;
    return groups % matrices === 0
      ? super.problem(params)
      : `groups (${groups}) must be a multiple of matrices (${matrices})`;
  }

  override repair(params: Params): Partial<Params> {
    const groups = roundUp(params.groups, params.matrices);
    return { ...super.repair(params), ...(groups !== params.groups && { groups }) };
  }
}

export const GROUPED_MATMUL = new GroupedMatmul();
