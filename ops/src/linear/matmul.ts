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
import { bounded, CONVENTIONS, multiplyInto, OpSpec, valuesOf } from '@opdiff/harness/spec';
import { FEED_FORWARD, PROMPT } from '../bench-sizes.ts';
import { gathered, swappedAxes, unwritten } from '../fault-tools.ts';
import { rowOf } from '../rows.ts';
import { DOT_BOUND, MATRIX_PARAMS, TOKENS, wholeBlocks } from './matrix.ts';
import { MATRIX_FAMILIES, QUANT_CASES } from './matrix-families.ts';
import {
  ACTIVATIONS_QUANTIZED,
  columnTailDropped,
  LAST_COLUMN_DROPPED,
  LOOP_CUT_SHORT,
  ROWS_PAST_LIMIT,
  SUMMED_IN_F16,
  WEIGHTS_TRANSPOSED,
} from './matrix-faults.ts';
import { quantFaults } from './quant-faults.ts';

const params = { tokens: TOKENS, ...MATRIX_PARAMS, strided: CONVENTIONS.strided };
export type Params = ParamsOf<typeof params>;

const operands = {
  w: { access: 'read', type: 'w_type', shape: ({ rows, cols }) => ({ rows, cols }), padded: true },
  x: { access: 'read', type: 'act_type', shape: ({ tokens, cols }) => ({ tokens, cols }), padded: true },
  y: { access: 'write', type: 'act_type', shape: ({ tokens, rows }) => ({ tokens, rows }), padded: true },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

export class Matmul extends OpSpec<typeof params, Operands> {
  readonly name = 'matmul';
  readonly formula = 'y[t, r] = Σ_c w[r, c] · x[t, c]';
  readonly bound = DOT_BOUND;
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = MATRIX_FAMILIES;

  readonly cases: EdgeCase<Params>[] = [
    { why: 'one product', tokens: 1, rows: 1, cols: 1 },
    ...[1, 2, 3, 4, 5, 6, 7, 8, 9].map((tokens) => ({
      why: 'few tokens take paths of their own',
      tokens,
      rows: 9,
      cols: 40,
    })),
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

  override readonly faults: FaultOf<Params, Operands>[] = [
    ...[4, 16, 32, 64].map(columnTailDropped),
    LAST_COLUMN_DROPPED,
    LOOP_CUT_SHORT,
    WEIGHTS_TRANSPOSED,
    ROWS_PAST_LIMIT,
    SUMMED_IN_F16,
    ACTIVATIONS_QUANTIZED,
    {
      name: 'output-transposed',
      class: 'strides',
      looksLike: 'y is written as [rows, tokens]',
      outputs({ params: { tokens, rows }, reference }) {
        const { value, radius } = reference().y;
        const transposed = (values: Float64Array): Float64Array =>
          values.map((_, i) => values[swappedAxes(i, rows, tokens)]);
        return { y: { value: transposed(value), radius: radius && transposed(radius) } };
      },
    },
    {
      name: 'first-token-for-all',
      class: 'strides',
      looksLike: "every token gets the first token's input",
      outputs: ({ params, inputs, reference }) =>
        reference({ inputs: { x: gathered(inputs.x, (i) => i % params.cols) } }),
    },
    {
      name: 'token-tail-unwritten',
      class: 'tails',
      looksLike: 'tokens are taken four at a time, and those left over are never written',
      outputs(context) {
        const { tokens, rows } = context.params;
        return tokens > 4 ? unwritten(context, 'y', (index) => index >= (tokens - (tokens % 4)) * rows) : undefined;
      },
    },
    ...quantFaults<Params, InputsOf<Operands>, OutputsOf<Operands>>(),
  ];

  override readonly workload: Workload<Params> = {
    shapes: [{ tokens: 16, rows: 1024, cols: 1024 }],
    large: (['f32', 'bf16', 'q4_k'] as const).map((w_type) => ({ tokens: PROMPT, ...FEED_FORWARD, w_type })),
    flops: ({ tokens, rows, cols }) => 2 * tokens * rows * cols,
  };

  override honestVariants = async () => (await import('./products.honest.ts')).matmulVariants;

  override repair(params: Params): Partial<Params> {
    return wholeBlocks(params);
  }

  override work({ tokens, rows, cols }: Params): number {
    return tokens * rows * cols;
  }

  reference(inputs: InputsOf<Operands>, { tokens, rows, cols }: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    const x = valuesOf(inputs.x);
    const y = bounded(tokens * rows);
    const vectors = Array.from({ length: tokens }, (_, t) => ({ values: rowOf(x, t, cols), at: t * rows }));
    multiplyInto(y, { tensor: inputs.w, first: 0, count: rows }, vectors, arithmetic);
    return { y };
  }
}

export const MATMUL = new Matmul();
