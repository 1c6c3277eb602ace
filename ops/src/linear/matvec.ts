import { addmm } from '@opdiff/harness/formula/bias';
import type {
  FormulaCase,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
  Tensor,
  Workload,
} from '@opdiff/harness/spec';
import { CONVENTIONS, isQuant, roundUp } from '@opdiff/harness/spec';
import { FEED_FORWARD } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { LAYOUT_FAULTS } from './layout-faults.ts';
import { MATRIX_PARAMS } from './matrix.ts';
import { MATRIX_FAMILIES, OFFSET_CASES, probeCases, QUANT_CASES } from './matrix-families.ts';
import {
  columnsDropped,
  columnTailDropped,
  LAST_COLUMN_DROPPED,
  LOOP_CUT_SHORT,
  ONE_MATRIX_FAULTS,
} from './matrix-faults.ts';
import {
  biasCases,
  inEveryLayout,
  layoutCases,
  PRODUCT_CONVENTIONS,
  ProductSpec,
  plainViews,
  weightShape,
} from './product-layout.ts';
import { QUANT_FAULTS } from './quant-faults.ts';

const BENCH_TYPES = ['f32', 'f16', 'bf16', 'q8_0', 'q6_k', 'q4_k'] as const;

export class Matvec extends ProductSpec {
  readonly name = 'matvec';
  readonly params = { ...MATRIX_PARAMS, strided: CONVENTIONS.strided, ...PRODUCT_CONVENTIONS };
  readonly inputs = {
    w: { shape: weightShape, type: 'w_type' },
    x: ['cols'],
    bias: { shape: ['rows'], when: 'has_bias' },
  } as const;

  compute(inputs: FormulaInputs<Matvec>, params: FormulaParams<Matvec>): FormulaTensor {
    const { w, x, bias } = plainViews(inputs, params);
    return addmm(bias?.unsqueeze(-1), w, x.unsqueeze(-1)).squeeze(-1);
  }

  override readonly formula = 'y[r] = Σ_c w[r, c] · x[c], plus bias[r] under has_bias';
  override readonly families = inEveryLayout(MATRIX_FAMILIES);

  override readonly cases: FormulaCase<Matvec>[] = [
    { why: 'one product', rows: 1, cols: 1 },
    ...each({ why: 'around a tile', rows: 5, cols: [3, 15, 31, 33, 63, 65, 129, 255, 257], input: 'integers' }),
    ...each({ why: 'short rows show rounding that was not declared', rows: 33, cols: [8, 32, 64] }),
    ...each({ why: 'rows around a workgroup', rows: [63, 64, 65, 257], cols: 12 }),
    { why: 'square, so that a transposed read stays inside', rows: 32, cols: 32 },
    { why: "a model's width", rows: 8, cols: 1024 },
    { why: 'a tail after whole tiles, in a loop past 1,000 rounds', rows: 3, cols: 1040, input: 'integers' },
    { why: 'every column counts in a 16-bit accumulator', rows: 33, cols: 1025, input: 'sparse' },
    { why: 'the same, in a row too long for it otherwise', rows: 9, cols: 4100, input: 'sparse' },
    { why: 'every column counts under 8-bit activations', rows: 33, cols: 1025, input: 'full_scale' },
    { why: 'blocks of inputs that are all zero', rows: 9, cols: 768, input: 'two_terms' },
    { why: 'nothing cancels', rows: 5, cols: 1023, input: 'positive' },
    { why: 'a few terms dominate', rows: 9, cols: 512, input: 'outliers' },
    { why: 'terms of very different sizes', rows: 9, cols: 100, input: 'wide_range' },
    { why: 'the sum overflows f16', rows: 2, cols: 2048, input: 'large' },
    { why: 'a row past 8,192 texels', rows: 2, cols: 8193, input: 'integers' },
    { why: '64 threads loop past 1,000 rounds each', rows: 1, cols: 65_537, input: 'integers' },
    { why: 'more rows than one dispatch has workgroups', rows: 65_537, cols: 2 },
    ...QUANT_CASES,
    ...OFFSET_CASES,
    ...probeCases({}),
    ...biasCases({}),
    ...layoutCases({}, [{ w_transposed: true }]),
    { why: "a model's square projection", rows: 4096, cols: 4096, level: 'full' },
    { why: 'one lost term in 16,384', rows: 512, cols: 16_384, input: 'sparse', level: 'full' },
    { why: 'a vocabulary of 248,320', rows: 248_320, cols: 32, level: 'full' },
    { why: 'past 128 MiB in f32, and indices past 2²⁴', rows: 8200, cols: 4096, input: 'integers', level: 'full' },
    { why: 'a quantized vocabulary past 128 MiB', rows: 248_320, cols: 512, w_type: 'q8_0', level: 'full' },
    { why: "a quantized model's output matrix", rows: 248_320, cols: 256, w_type: 'q6_k', level: 'full' },
    { why: 'past 2³¹ elements', rows: 262_144, cols: 8448, w_type: 'q4_k', level: 'full' },
    { why: "a quantized model's square projection", rows: 4096, cols: 4096, w_type: 'q4_k', level: 'full' },
  ];

  override readonly faults: FormulaFault<Matvec>[] = [
    ...[4, 8, 16, 32, 64, 128, 256].map(columnTailDropped),
    LAST_COLUMN_DROPPED,
    {
      name: 'first-column-dropped',
      class: 'index arithmetic',
      looksLike: 'the first column is left out',
      outputs: columnsDropped((col) => col === 0),
    },
    LOOP_CUT_SHORT,
    {
      name: 'one-subgroup-summed',
      class: 'races',
      looksLike: 'of 64 threads that share a row, only the first 32 are summed: the subgroup is smaller than assumed',
      outputs: columnsDropped((col) => col % 64 >= 32),
    },
    ...ONE_MATRIX_FAULTS,
    ...LAYOUT_FAULTS,
    {
      name: 'whole-last-vector-read',
      class: 'tails',
      looksLike: 'the last four columns are read whole, past the end of the row and of x',
      outputs({ params: { rows, cols, w_type, strided, w_transposed }, memory, reference }) {
        const whole = roundUp(cols, 4);
        if (whole === cols || strided || w_transposed || isQuant(w_type)) return undefined;
        const stored = memory('w', 0, (rows - 1) * cols + whole);
        const data = new Float64Array(rows * whole).map((_, i) => stored[Math.floor(i / whole) * cols + (i % whole)]);
        const w: Tensor = { dtype: 'f64', shape: [rows, whole], data };
        return reference({ inputs: { w, x: { dtype: 'f64', shape: [whole], data: memory('x', 0, whole) } } });
      },
    },
    ...QUANT_FAULTS,
  ];

  override readonly workload: Workload<FormulaParams<Matvec>> = {
    shapes: [FEED_FORWARD, ...BENCH_TYPES.map((w_type) => ({ ...FEED_FORWARD, w_type }))],
    // A feed-forward matrix of a model of 70 billion parameters.
    large: BENCH_TYPES.map((w_type) => ({ rows: 28_672, cols: 8192, w_type })),
    flops: ({ rows, cols }) => 2 * rows * cols,
  };

  override honestVariants = async () => (await import('./products.honest.ts')).matvecVariants;
}

export const MATVEC = new Matvec();
