import { addmm } from '@opdiff/harness/formula/bias';
import type {
  FormulaCase,
  FormulaFamily,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
  Workload,
} from '@opdiff/harness/spec';
import { arange, CONVENTIONS, flag, size } from '@opdiff/harness/spec';
import { each } from '../each.ts';
import { firstForAll, unwritten } from '../fault-tools.ts';
import { EXPERT_FAMILIES } from './expert-matmul.families.ts';
import { LAYOUT_FAULTS, X_TRANSPOSED_IGNORED } from './layout-faults.ts';
import { MATRIX_PARAMS, TOKENS } from './matrix.ts';
import { PROMPT_SWEEP, probeCases, QUANT_CASES } from './matrix-families.ts';
import { columnTailDropped, LAST_COLUMN_DROPPED } from './matrix-faults.ts';
import {
  biasCases,
  inputShape,
  layoutCases,
  PRODUCT_CONVENTIONS,
  ProductSpec,
  plainViews,
  weightShape,
  X_TRANSPOSED,
} from './product-layout.ts';
import { FIRST_SCALES_FOR_ALL } from './scale-faults.ts';

type Params = FormulaParams<ExpertMatmul>;
type Inputs = FormulaInputs<ExpertMatmul>;

/** `biasIds` say whose bias each slot gets. */
function product(inputs: Inputs, params: Params, biasIds = inputs.ids): FormulaTensor {
  const { w, x, bias } = plainViews({ ...inputs, w: inputs.w.indexSelect(0, inputs.ids) }, params);
  return addmm(bias?.indexSelect(0, biasIds).unsqueeze(-1), w, x.unsqueeze(-1)).squeeze(-1);
}

export class ExpertMatmul extends ProductSpec {
  readonly name = 'expert_matmul';
  readonly params = {
    tokens: TOKENS,
    picks: size('experts that each token is sent to', { default: 2, drawUpTo: 9, typical: [6, 8] }),
    experts: size('experts', { default: 5, drawUpTo: 33, typical: [8, 32] }),
    ...MATRIX_PARAMS,
    shared_input: flag('all picks of a token multiply the same input', true),
    strided: CONVENTIONS.strided,
    ...PRODUCT_CONVENTIONS,
    x_transposed: X_TRANSPOSED,
    negative_indices: CONVENTIONS.negative_indices,
  };
  readonly inputs = {
    w: { shape: (params: Params) => weightShape(params, { experts: params.experts }), type: 'w_type' },
    x: (params: Params) => inputShape(params, { picks: params.shared_input ? 1 : params.picks }),
    ids: { shape: ['tokens', 'picks'], type: 'i32' },
    bias: { shape: ['experts', 'rows'], when: 'has_bias' },
  } as const;

  compute(inputs: Inputs, params: Params): FormulaTensor {
    return product(inputs, params);
  }

  override readonly formula =
    'y[t, p, r] = Σ_c w[ids[t, p], r, c] · x[t, shared_input ? 0 : p, c], plus bias[ids[t, p], r] under has_bias; ' +
    'an id of −1 gives zeros, with no bias';

  override readonly families: Record<string, FormulaFamily<ExpertMatmul>> = EXPERT_FAMILIES;

  override readonly cases: FormulaCase<ExpertMatmul>[] = [
    { why: 'one product', tokens: 1, picks: 1, experts: 1, rows: 1, cols: 1 },
    ...[true, false].flatMap((shared_input) => [
      {
        why: 'ids [[0, 0], [0, 1]]',
        tokens: 2,
        picks: 2,
        experts: 2,
        rows: 5,
        cols: 32,
        shared_input,
        input: 'repeated_ids',
      },
      {
        why: 'one expert gets more than a tile of slots',
        tokens: 33,
        rows: 3,
        cols: 8,
        shared_input,
        input: 'repeated_ids',
      },
      { why: 'empty slots', tokens: 4, picks: 3, rows: 5, cols: 32, shared_input, input: 'empty_slots' },
      { why: "one token with a model's six picks", tokens: 1, picks: 6, experts: 9, rows: 4, cols: 256, shared_input },
      { why: 'short rows show rounding that was not declared', tokens: 9, picks: 3, rows: 17, cols: 8, shared_input },
    ]),
    { why: 'masking by a product with 0 lets NaN through', rows: 4, cols: 32, input: 'empty_slots', poison: 'nan' },
    ...each({ why: 'around a tile', rows: 5, cols: [3, 31, 33, 65, 257], input: 'integers' }),
    { why: 'ids past one byte', tokens: 40, experts: 384, rows: 2, cols: 4 },
    { why: 'every column counts in a 16-bit accumulator', experts: 2, rows: 17, cols: 513, input: 'sparse' },
    { why: 'every column counts under 8-bit activations', experts: 2, rows: 17, cols: 513, input: 'full_scale' },
    { why: 'blocks of inputs that are all zero', rows: 3, input: 'two_terms' },
    { why: 'the sum overflows f16', tokens: 1, experts: 2, rows: 2, cols: 2048, input: 'large' },
    { why: 'a row past 8,192 texels', tokens: 1, experts: 2, rows: 1, cols: 8193, input: 'integers' },
    { why: 'more outputs than one dispatch has workgroups', tokens: 1, experts: 2, rows: 32_769, cols: 1 },
    ...probeCases({ tokens: 1, picks: 2, experts: 2 }),
    { ...PROMPT_SWEEP, picks: 2, experts: 2 },
    ...biasCases({ tokens: 2, experts: 3 }),
    { why: 'an empty slot gets no bias', tokens: 4, picks: 3, rows: 5, cols: 32, input: 'empty_slots', has_bias: true },
    ...layoutCases({ tokens: 5, experts: 3, shared_input: false }, [{ w_transposed: true }, { x_transposed: true }]),
    { why: 'ids are the first columns of a wider list', rows: 5, cols: 32, strided: true },
    ...QUANT_CASES.map((row) => ({ ...row, tokens: 2, experts: 3 })),
    { why: 'experts past 128 MiB in f32', tokens: 8, picks: 6, experts: 33, rows: 512, cols: 2048, level: 'full' },
    {
      why: "a model's 4-bit experts",
      tokens: 4,
      picks: 6,
      experts: 32,
      rows: 512,
      cols: 4096,
      w_type: 'mxfp4',
      level: 'full',
    },
  ];

  override readonly faults: FormulaFault<ExpertMatmul>[] = [
    columnTailDropped(32),
    LAST_COLUMN_DROPPED,
    {
      name: 'empty-slot-clamped',
      class: 'unused slots',
      looksLike: 'an id of −1 is clamped to expert 0',
      compute: (inputs, params) => product({ ...inputs, ids: inputs.ids.maximum(0) }, params),
    },
    {
      name: 'empty-slot-unwritten',
      class: 'unused slots',
      looksLike: 'the output of an id of −1 is left as it was, not zeroed',
      outputs: unwritten('y', (index, { rows }, { ids }) => ids.data[Math.floor(index / rows)] < 0),
    },
    {
      name: 'repeated-id-skipped',
      class: 'selection',
      looksLike: 'a token that picks an expert twice gets only the first of the two results',
      outputs: unwritten('y', (index, { picks, rows }, { ids: { data: ids } }) => {
        const slot = Math.floor(index / rows);
        return ids[slot] >= 0 && ids.indexOf(ids[slot], slot - (slot % picks)) < slot;
      }),
    },
    {
      name: 'first-ids-for-all',
      class: 'strides',
      looksLike: "every token is sent to the first token's experts",
      compute: (inputs, params) => product({ ...inputs, ids: firstForAll(inputs.ids) }, params),
    },
    {
      name: 'input-always-shared',
      class: 'param ignored',
      looksLike: 'x is indexed by the token alone, although each pick has an input of its own',
      compute({ x, ...inputs }, params) {
        const first = params.x_transposed
          ? x.narrow(0, 0, 1)
          : x.reshape(-1, 1, params.cols).narrow(0, 0, params.tokens);
        return product({ ...inputs, x: first }, params);
      },
    },
    {
      name: 'ids-stride-ignored',
      class: 'strides',
      looksLike: 'picks is taken for the row stride of ids, which may be the first columns of a sorted list',
      outputs: ({ inputs: { ids }, params: { strided }, memory, reference }) =>
        strided
          ? reference({ inputs: { ids: { ...ids, dtype: 'f64', data: memory('ids', 0, ids.data.length) } } })
          : undefined,
    },
    FIRST_SCALES_FOR_ALL,
    ...LAYOUT_FAULTS,
    X_TRANSPOSED_IGNORED,
    {
      name: 'first-bias-for-all',
      class: 'strides',
      looksLike: "every expert gets the first expert's bias",
      compute: (inputs, params) => inputs.bias && product(inputs, params, inputs.ids.minimum(0)),
    },
    {
      name: 'bias-by-pick',
      class: 'index arithmetic',
      looksLike: "the bias is indexed by a pick's place among its token's, not by its expert",
      compute: (inputs, params) =>
        inputs.bias && product(inputs, params, arange(params.picks).where(inputs.ids.ge(0), -1)),
    },
    {
      name: 'bias-in-empty-slot',
      class: 'unused slots',
      looksLike: "an id of −1 gives the first expert's bias, not zeros",
      compute: (inputs, params) => inputs.bias && product(inputs, params, inputs.ids.maximum(0)),
    },
  ];

  override readonly workload: Workload<Params> = {
    shapes: [{ tokens: 1, picks: 2, experts: 4, rows: 512, cols: 4096 }],
    large: [{ tokens: 1, picks: 6, experts: 16, rows: 2048, cols: 4096, w_type: 'mxfp4' }],
    flops: ({ tokens, picks, rows, cols }) => 2 * tokens * picks * rows * cols,
    shares: ({ tokens, picks, experts }) => ({ w: 1 - (1 - picks / experts) ** tokens }),
  };

  override honestVariants = async () => (await import('./products.honest.ts')).expertVariants;
}

export const EXPERT_MATMUL = new ExpertMatmul();
