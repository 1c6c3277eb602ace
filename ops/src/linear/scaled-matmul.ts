import { addmm } from '@opdiff/harness/formula/bias';
import { INTEGER_WEIGHTS, SWEPT_WEIGHTS } from '@opdiff/harness/quant/probes';
import { FP8_ACTIVATION_TYPES, FP8_WEIGHT_TYPES } from '@opdiff/harness/quant/scaled-formats';
import { exactCodes, FAINT_SCALES, RANDOM_CODES, seededCodes } from '@opdiff/harness/quant/scaled-sources';
import type {
  FormulaCase,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
  Workload,
} from '@opdiff/harness/spec';
import { CONVENTIONS, convention } from '@opdiff/harness/spec';
import { FEED_FORWARD, PROMPT } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { firstForAll } from '../fault-tools.ts';
import { BIAS_FAULTS } from './layout-faults.ts';
import { MATRIX_PARAMS, MatrixSpec, TOKENS } from './matrix.ts';
import { FAINT_SCALES_CASE, type MatrixFamily, PROMPT_SWEEP, placedSigns, SCALED_CASES } from './matrix-families.ts';
import { columnTailDropped, LAST_COLUMN_DROPPED } from './matrix-faults.ts';
import { inEveryLayout, PRODUCT_CONVENTIONS } from './product-layout.ts';
import { CODE_MISREADINGS, SCALE_MISREADINGS, scaleFault } from './scale-faults.ts';

const UNIT_CODES = seededCodes(1 / Math.sqrt(3));

/** No FP8 type has nibbles or zero points. */
const FP8_MISREADINGS = CODE_MISREADINGS.filter(({ name }) => !/nibbles|zero/.test(name));

/** Kernels have an epilogue of its own for each of these. */
const OUTER_SCALINGS = (['fp8_e4m3_tensor', 'fp8_e4m3_channel'] as const).flatMap((w_type) =>
  (['fp8_e4m3_tensor', 'fp8_e4m3_token'] as const).map((x_type) => ({ w_type, x_type })),
);

export class ScaledMatmul extends MatrixSpec {
  readonly name = 'scaled_matmul';
  readonly params = {
    tokens: TOKENS,
    ...MATRIX_PARAMS,
    w_type: convention('the codes of w, and what shares a scale: 128 × 128, a row or all', FP8_WEIGHT_TYPES),
    x_type: convention(
      'the codes of x, and what shares a scale: 128 columns of a token, a token or all',
      FP8_ACTIVATION_TYPES,
    ),
    strided: CONVENTIONS.strided,
    has_bias: PRODUCT_CONVENTIONS.has_bias,
  };
  readonly inputs = {
    w: { shape: ['rows', 'cols'], type: 'w_type', padded: false },
    x: { shape: ['tokens', 'cols'], type: 'x_type', padded: false },
    bias: { shape: ['rows'], when: 'has_bias' },
  } as const;

  compute({ w, x, bias }: FormulaInputs<ScaledMatmul>): FormulaTensor {
    return addmm(bias, x, w.transpose(0, 1));
  }

  override readonly formula =
    'y[t, r] = Σ_c fp8(w[r, c]) · sw[r, c] · fp8(x[t, c]) · sx[t, c], where sw and sx are the scales of the tiles that ' +
    'hold those elements. They are in w_scale and x_scale, or for a type that ends in _ue8m0 in w_scale_ue8m0 and ' +
    'x_scale_ue8m0. Tiles at the edges may be partial. Under has_bias, bias[r] is added last, and is not scaled';

  override readonly families = inEveryLayout<FormulaParams<ScaledMatmul>, MatrixFamily>({
    uniform: {
      about: 'values in about ±1, with codes and scales as a quantizer leaves them',
      independent: true,
      draw: () => ({ w: UNIT_CODES, x: UNIT_CODES }),
    },
    integers: {
      about: 'small whole codes, and scales that are powers of two: every summation order is exact',
      independent: true,
      draw: () => ({ w: INTEGER_WEIGHTS, x: INTEGER_WEIGHTS }),
    },
    random_bits: {
      about: 'w has every finite code, under unlike scales; every third row has subnormal codes',
      independent: true,
      draw: () => ({ w: RANDOM_CODES, x: UNIT_CODES }),
    },
    random_inputs: {
      about: 'the same in x',
      independent: true,
      draw: () => ({ w: UNIT_CODES, x: RANDOM_CODES }),
    },
    faint_scales: {
      about: "random codes, under scales that lie outside f16's range",
      independent: true,
      pastF16: true,
      draw: () => ({ w: FAINT_SCALES, x: FAINT_SCALES }),
    },
    sweep: {
      about: 'each row has a few small weights, and the rows together cover every column: exact at any precision',
      draw: ({ cols }) => ({ w: SWEPT_WEIGHTS, x: exactCodes(placedSigns(cols)) }),
    },
  });

  override readonly cases: FormulaCase<ScaledMatmul>[] = [
    { why: 'one product', tokens: 1, rows: 1, cols: 1 },
    ...each({ why: 'around a tile; rows that share a word', rows: 5, cols: [3, 33, 127, 129], input: 'integers' }),
    { why: 'whole blocks', tokens: 16, rows: 256, cols: 256, input: 'integers' },
    { why: 'tokens past a block of rows', tokens: 130, rows: 7, cols: 288, input: 'random_inputs' },
    { why: 'short rows show rounding that was not declared', tokens: 9, rows: 17, cols: 16 },
    { why: "one token of a model's width", tokens: 1, rows: 8, cols: 1024 },
    { why: 'every column decides an exact sum', tokens: 2, rows: 9, cols: 261, input: 'sweep' },
    { ...PROMPT_SWEEP, why: 'every column of a long row decides an exact sum', tokens: 1 },
    PROMPT_SWEEP,
    {
      why: 'a bias counts once, past a tile and over several blocks',
      rows: 35,
      cols: 288,
      input: 'sweep',
      has_bias: true,
    },
    ...OUTER_SCALINGS.map((types) => ({
      why: 'a bias is not scaled, where the scales are applied after the whole sum',
      ...types,
      cols: 40,
      input: 'sweep',
      has_bias: true,
    })),
    ...FP8_WEIGHT_TYPES.map((w_type) => ({ ...FAINT_SCALES_CASE, w_type })),
    ...SCALED_CASES.flatMap(({ w_type, ...row }) =>
      FP8_WEIGHT_TYPES.filter((type) => type === w_type).map((type) => ({ ...row, w_type: type })),
    ),
    ...each({
      why: 'every code and scale of x counts',
      x_type: FP8_ACTIVATION_TYPES,
      tokens: 6,
      rows: 5,
      cols: 288,
      input: 'random_inputs',
    }),
    { why: "a prompt through a model's projection", tokens: 128, rows: 1024, cols: 2048, level: 'full' },
  ];

  override readonly faults: FormulaFault<ScaledMatmul>[] = [
    ...[32, 128].map(columnTailDropped),
    LAST_COLUMN_DROPPED,
    {
      name: 'first-token-for-all',
      class: 'strides',
      looksLike: "every token gets the first token's input",
      compute: (inputs) => this.compute({ ...inputs, x: firstForAll(inputs.x) }),
    },
    ...BIAS_FAULTS,
    ...[...SCALE_MISREADINGS, ...FP8_MISREADINGS].map((misreading) => scaleFault('w', misreading)),
    ...SCALE_MISREADINGS.map(({ name, looksLike, misread }) =>
      scaleFault('x', { name: `x-${name}`, looksLike: `in x, ${looksLike}`, misread }),
    ),
  ];

  override readonly workload: Workload<FormulaParams<ScaledMatmul>> = {
    shapes: [{ tokens: 16, rows: 1024, cols: 1024 }],
    large: [{ tokens: PROMPT, ...FEED_FORWARD }],
    flops: ({ tokens, rows, cols }) => 2 * tokens * rows * cols,
  };

  override honestVariants = async () => (await import('./scaled.honest.ts')).scaledMatmulVariants;
}

export const SCALED_MATMUL = new ScaledMatmul();
