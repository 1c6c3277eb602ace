import { addmm } from '@opdiff/harness/formula/bias';
import type {
  FormulaCase,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
  Workload,
} from '@opdiff/harness/spec';
import { arange, CONVENTIONS } from '@opdiff/harness/spec';
import { FEED_FORWARD, PROMPT } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { firstForAll, unwritten } from '../fault-tools.ts';
import { LAYOUT_FAULTS, X_TRANSPOSED_IGNORED } from './layout-faults.ts';
import { MATRIX_PARAMS, TOKENS } from './matrix.ts';
import { MATRIX_FAMILIES, OFFSET_CASES, PROMPT_SWEEP, probeCases, QUANT_CASES } from './matrix-families.ts';
import { columnTailDropped, LAST_COLUMN_DROPPED, LOOP_CUT_SHORT, ONE_MATRIX_FAULTS } from './matrix-faults.ts';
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
import { QUANT_FAULTS } from './quant-faults.ts';

/** A prompt through a projection of a model of 8 billion parameters. */
const LARGE_PRODUCT = { tokens: 512, rows: 4096, cols: 4096 };

function product({ w, x, bias }: Factors<FormulaTensor>): FormulaTensor {
  return addmm(bias, x, w.transpose(0, 1));
}

export class Matmul extends ProductSpec {
  readonly name = 'matmul';
  readonly params = {
    tokens: TOKENS,
    ...MATRIX_PARAMS,
    strided: CONVENTIONS.strided,
    ...PRODUCT_CONVENTIONS,
    x_transposed: X_TRANSPOSED,
  };
  readonly inputs = {
    w: { shape: weightShape, type: 'w_type' },
    x: inputShape,
    bias: { shape: ['rows'], when: 'has_bias' },
  } as const;

  compute(inputs: FormulaInputs<Matmul>, params: FormulaParams<Matmul>): FormulaTensor {
    return product(plainViews(inputs, params));
  }

  override readonly formula = 'y[t, r] = Σ_c w[r, c] · x[t, c], plus bias[r] under has_bias';
  override readonly families = inEveryLayout(MATRIX_FAMILIES);

  override readonly cases: FormulaCase<Matmul>[] = [
    { why: 'one product', tokens: 1, rows: 1, cols: 1 },
    ...each({ why: 'few tokens take paths of their own', tokens: [1, 2, 3, 4, 5, 6, 7, 8, 9], rows: 9, cols: 40 }),
    ...[15, 17, 31, 33].map((side) => ({
      why: 'around a tile',
      tokens: side,
      rows: side,
      cols: side,
      input: 'integers',
    })),
    { why: 'whole tiles', tokens: 32, rows: 32, cols: 64 },
    { why: 'tokens past a tile', tokens: 65, rows: 7, cols: 63, input: 'integers' },
    { why: 'rows past a tile', tokens: 10, rows: 129, cols: 8 },
    { why: 'tokens past a workgroup', tokens: 257, rows: 3, cols: 5 },
    { why: "one token of a model's width", tokens: 1, rows: 8, cols: 1024 },
    { why: 'few rows of many columns, in a loop past 1,000 rounds', tokens: 3, rows: 2, cols: 1040, input: 'integers' },
    { why: 'every column counts in a 16-bit accumulator', tokens: 3, rows: 17, cols: 513, input: 'sparse' },
    { why: 'every column counts under 8-bit activations', tokens: 3, rows: 17, cols: 513, input: 'full_scale' },
    { why: 'blocks of inputs that are all zero', tokens: 9, rows: 5, cols: 257, input: 'two_terms' },
    { why: 'nothing cancels', tokens: 2, rows: 5, cols: 255, input: 'positive' },
    { why: 'a few terms dominate', tokens: 4, rows: 6, cols: 512, input: 'outliers' },
    { why: 'terms of very different sizes', tokens: 5, rows: 4, cols: 100, input: 'wide_range' },
    { why: 'the sum overflows f16', tokens: 2, rows: 2, cols: 2048, input: 'large' },
    { why: 'a row past 8,192 texels', tokens: 2, rows: 2, cols: 8193, input: 'integers' },
    { why: 'more rows than one dispatch has workgroups', tokens: 1, rows: 65_537, cols: 1 },
    { why: 'more tokens than one dispatch has workgroups', tokens: 65_537, rows: 1, cols: 1 },
    ...QUANT_CASES,
    ...OFFSET_CASES,
    ...probeCases({ tokens: 1 }),
    PROMPT_SWEEP,
    ...biasCases({ tokens: 2 }),
    { why: 'a bias in whole tiles of tokens', tokens: 17, rows: 9, cols: 1024, input: 'two_terms', has_bias: true },
    ...layoutCases({ tokens: 17 }, [{ w_transposed: true }, { x_transposed: true }]),
    { why: 'both are read down their columns', tokens: 3, rows: 5, cols: 7, w_transposed: true, x_transposed: true },
    {
      why: 'whole tiles of tokens are rounded to nearest too',
      tokens: 33,
      rows: 9,
      cols: 256,
      input: 'near_codes',
      level: 'narrow',
    },
    {
      why: 'partial sums of whole tiles overflow f16',
      tokens: 17,
      rows: 16,
      cols: 4096,
      input: 'cancelling',
      level: 'narrow',
    },
    { why: "a prompt through a model's projection", tokens: 128, rows: 1024, cols: 1024, level: 'full' },
    { why: 'a long prompt', tokens: 4100, rows: 64, cols: 256, level: 'full' },
    { why: 'one lost term in 16,384', tokens: 3, rows: 512, cols: 16_384, input: 'sparse', level: 'full' },
    { why: 'a vocabulary of 248,320', tokens: 2, rows: 248_320, cols: 32, level: 'full' },
    { why: 'past 128 MiB in f32, and indices past 2²⁴', tokens: 2, rows: 8200, cols: 4096, level: 'full' },
    {
      why: 'a prompt through a quantized projection',
      tokens: 33,
      rows: 1024,
      cols: 2048,
      w_type: 'q4_k',
      level: 'full',
    },
  ];

  override readonly faults: FormulaFault<Matmul>[] = [
    ...[4, 16, 32, 64].map(columnTailDropped),
    LAST_COLUMN_DROPPED,
    LOOP_CUT_SHORT,
    ...ONE_MATRIX_FAULTS,
    {
      name: 'output-transposed',
      class: 'strides',
      looksLike: 'y is written as [rows, tokens]',
      compute: (inputs, params) => this.compute(inputs, params).transpose(0, 1).reshape(params.tokens, params.rows),
    },
    {
      name: 'first-token-for-all',
      class: 'strides',
      looksLike: "every token gets the first token's input",
      compute(inputs, params) {
        const plain = plainViews(inputs, params);
        return product({ ...plain, x: firstForAll(plain.x) });
      },
    },
    ...LAYOUT_FAULTS,
    X_TRANSPOSED_IGNORED,
    {
      name: 'bias-by-token',
      class: 'index arithmetic',
      looksLike: 'the bias is indexed by the token, not by the row',
      compute: ({ bias, ...inputs }, params) =>
        bias &&
        this.compute(
          { ...inputs, bias: bias.indexSelect(0, arange(params.tokens).remainder(params.rows)).unsqueeze(-1) },
          params,
        ),
    },
    {
      name: 'token-tail-unwritten',
      class: 'tails',
      looksLike: 'tokens are taken four at a time, and those left over are never written',
      outputs: unwritten('y', (index, { tokens, rows }) => tokens > 4 && index >= (tokens - (tokens % 4)) * rows),
    },
    ...QUANT_FAULTS,
  ];

  override readonly workload: Workload<FormulaParams<Matmul>> = {
    shapes: [{ tokens: 16, rows: 1024, cols: 1024 }],
    large: [
      ...(['f32', 'bf16', 'q4_k'] as const).map((w_type) => ({ tokens: PROMPT, ...FEED_FORWARD, w_type })),
      LARGE_PRODUCT,
      ...(['f16', 'q4_k'] as const).map((w_type) => ({ ...LARGE_PRODUCT, w_type, act_type: 'f16' as const })),
    ],
    flops: ({ tokens, rows, cols }) => 2 * tokens * rows * cols,
  };

  override honestVariants = async () => (await import('./products.honest.ts')).matmulVariants;
}

export const MATMUL = new Matmul();
