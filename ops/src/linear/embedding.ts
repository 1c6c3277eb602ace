import { WeightRow } from '@opdiff/harness/bounds/dot-factors';
import { DECODE_ROUNDINGS, weightFlushRadius } from '@opdiff/harness/bounds/dot-radius';
import { type ScaleOperands, scaleOperandsOf, withScales } from '@opdiff/harness/quant/scale-operands';
import { RANDOM_BLOCKS } from '@opdiff/harness/quant/sources';
import type { Arithmetic, InputsOf, OperandTable, OutputsOf, ParamsOf, Source } from '@opdiff/harness/spec';
import {
  bounded,
  CONVENTIONS,
  coarsest,
  elements,
  exact,
  formatOf,
  isQuant,
  isScaled,
  OpSpec,
  roundingTo,
  TINY,
  U,
  UNUSED,
  valuesOf,
} from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { unwritten, withChanged } from '../fault-tools.ts';
import { NEW_VALUES } from '../movement/moved.ts';
import { rowOf } from '../rows.ts';
import { MATRIX_PARAMS, TOKENS, wholeBlocks } from './matrix.ts';
import { QUANT_CASES, UNIT_WEIGHTS } from './matrix-families.ts';
import { QUANT_FAULTS } from './quant-faults.ts';

const params = { tokens: TOKENS, ...MATRIX_PARAMS, strided: CONVENTIONS.strided };
type Params = ParamsOf<typeof params>;

const weights = {
  w: { access: 'read', type: 'w_type', shape: ({ rows, cols }) => ({ rows, cols }), padded: true },
} satisfies OperandTable<Params>;

const operands = {
  ...weights,
  ...(scaleOperandsOf(weights, params) as ScaleOperands<'w'>),
  ids: { access: 'read', type: 'i32', shape: ({ tokens }) => ({ tokens }) },
  y: { access: 'write', type: 'act_type', shape: ({ tokens, cols }) => ({ tokens, cols }), padded: true },
} satisfies OperandTable<Params>;
type Operands = typeof operands;
type Spec = OpSpec<typeof params, Operands>;

/** A division, good to 5u, and two products, with room for their second order. A zero point's product is one of them. */
const SCALING_ERROR = 8 * U;

/** The last row, the first, and then random ones. */
function scatteredIds(rows: number): Source {
  return elements((t, stream) => [rows - 1, 0][t] ?? stream.integer(t, 0, rows - 1));
}

export class Embedding extends OpSpec<typeof params, Operands> {
  readonly name = 'embedding';
  readonly formula = 'y[t] = w[ids[t]]';
  readonly bound =
    "bit for bit for float rows, an ulp for ggml's blocks, and 8u for scaled codes; plus what the declared precision does to them";
  readonly params = params;
  readonly operands = operands;

  readonly families: Spec['families'] = {
    uniform: {
      about: 'the last row, the first and random ones',
      draw: ({ rows, w_type }) => ({ w: isQuant(w_type) ? UNIT_WEIGHTS : NEW_VALUES, ids: scatteredIds(rows) }),
    },
    random_bits: {
      about: 'quantized rows of random bits, with negative and subnormal scales; every row in turn',
      suits: ({ w_type }) => isQuant(w_type),
      draw: ({ rows }) => ({ w: RANDOM_BLOCKS, ids: elements((t) => (rows - 1 + t) % rows) }),
    },
    last_rows: {
      about: 'ids from the last row down; the other rows hold poison',
      suits: ({ w_type }) => !isQuant(w_type),
      draw: ({ tokens, rows, cols }) => ({
        w: elements((i, stream) => (i < (rows - tokens) * cols ? UNUSED : stream.uniform(i, 1, 2))),
        ids: elements((t) => rows - 1 - (t % rows)),
      }),
    },
  };

  readonly cases: Spec['cases'] = [
    { why: 'one element', tokens: 1, rows: 1, cols: 1 },
    ...each({ why: 'around a tile; 16-bit rows that share a word', cols: [3, 6, 7, 63, 65, 257] }),
    { why: "one token of a model's width", tokens: 1, rows: 9, cols: 1024 },
    { why: 'other rows must not matter', cols: 7, input: 'last_rows', poison: 'nan' },
    { why: 'ids repeat', tokens: 33, rows: 5, cols: 32 },
    { why: 'ids that f16 cannot hold', tokens: 9, rows: 4100, cols: 2 },
    { why: 'a row past 8,192 texels', tokens: 2, rows: 2, cols: 8193 },
    { why: 'ids past 16 bits', rows: 65_539, cols: 1 },
    { why: 'more tokens than one dispatch has workgroups', tokens: 65_537, rows: 91, cols: 1 },
    ...QUANT_CASES.map((row) => ({ ...row, tokens: 6 })),
    {
      why: 'a vocabulary past 128 MiB in f32, and indices past 2²⁴',
      tokens: 64,
      rows: 248_320,
      cols: 137,
      level: 'full',
    },
    { why: "a quantized model's vocabulary", tokens: 64, rows: 248_320, cols: 1024, w_type: 'q6_k', level: 'full' },
    { why: 'past 2³¹ elements', rows: 262_144, cols: 8448, w_type: 'q4_k', level: 'full' },
    { why: 'past 2³¹ elements and 2³¹ bytes', rows: 262_144, cols: 8224, w_type: 'q8_0', level: 'full' },
  ];

  override readonly faults: Spec['faults'] = [
    {
      name: 'ids-ignored',
      class: 'index arithmetic',
      looksLike: "a token's place in the prompt is taken for its id",
      outputs: withChanged('ids', (_, token, { rows }) => Math.min(token, rows - 1)),
    },
    {
      name: 'ids-in-16-bits',
      class: 'index arithmetic',
      looksLike: 'ids are cut to 16 bits',
      outputs: withChanged('ids', (id) => id & 0xffff),
    },
    {
      name: 'one-workgroup-a-row',
      class: 'tails',
      looksLike: 'only the first 256 elements of a row are copied',
      outputs: unwritten('y', (index, { cols }) => index % cols >= 256),
    },
    ...QUANT_FAULTS,
  ];

  override readonly workload: Spec['workload'] = {
    shapes: [{ tokens: 4 * PROMPT, rows: 2048, cols: 1024 }],
    shares: ({ tokens, rows }) => ({ w: 1 - (1 - 1 / rows) ** tokens }),
  };

  override honestVariants = async () => (await import('./products.honest.ts')).embeddingVariants;

  override repair(params: Params): Partial<Params> {
    return wholeBlocks(params);
  }

  reference(inputs: InputsOf<Operands>, { tokens, cols }: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    const { w, ids } = withScales(inputs);
    const rounding = roundingTo(coarsest(formatOf(arithmetic, 'weights'), arithmetic.operands), arithmetic);
    const { relative, floor } = rounding;
    const row = WeightRow.of(w);
    const y = bounded(tokens * cols);
    for (const [t, id] of valuesOf(ids).entries()) {
      row.load(w, id);
      y.value.set(row.values, t * cols);
      // A block's products are exact in f32, so only the sum with its offset rounds, by an ulp at most.
      const radiusAt = (value: number, c: number): number =>
        (isScaled(w.dtype) ? SCALING_ERROR * row.sizeAt(c) : 2 * U * Math.abs(value)) +
        (row.quantized ? DECODE_ROUNDINGS : 1) * relative * row.sizeAt(c) +
        floor +
        TINY +
        weightFlushRadius(row, c, rounding);
      rowOf(y.radius, t, cols).set(row.values.map(radiusAt));
    }
    return { y: row.quantized || relative > 0 ? y : exact(y.value) };
  }
}

export const EMBEDDING = new Embedding();
