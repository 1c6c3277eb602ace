/** The inputs of every product of a weight matrix and activations. */

import { offsetGroupSize } from '@opdiff/harness/quant/decode';
import { INTEGER_WEIGHTS, SPARSE_WEIGHTS, SWEPT_WEIGHTS, withHalvesAlike } from '@opdiff/harness/quant/probes';
import { SCALED_WEIGHT_TYPES } from '@opdiff/harness/quant/scaled-formats';
import { FAINT_SCALES } from '@opdiff/harness/quant/scaled-sources';
import { RANDOM_BLOCKS, seededWeights } from '@opdiff/harness/quant/sources';
import type { EdgeCase, Family, SomeOperands, Source } from '@opdiff/harness/spec';
import {
  BLOCKS,
  elements,
  integers,
  isOddlyPlaced,
  isQuant,
  isScaled,
  oneOf,
  outliers,
  QUANT_TYPES,
  scalesOf,
  uniform,
  wideRange,
} from '@opdiff/harness/spec';
import { each } from '../each.ts';
import type { MatrixParams } from './matrix.ts';

export interface MatrixFamily extends Omit<Family<MatrixParams, SomeOperands>, 'draw'> {
  draw(params: MatrixParams): { readonly w: Source; readonly x: Source };
}

const Q8_BLOCK = 32;
const Q8_LARGEST = 127;

/** Uniform in ±1 has this deviation. */
export const UNIT_WEIGHTS = seededWeights(1 / Math.sqrt(3));
export const SMALL_INTEGERS = oneOf([-3, -2, -1, 1, 2, 3]);
const SIGNS = oneOf([-1, 1]);

/** Quantizing these to 8 bits gives a step of 1, and so changes nothing. */
function fullScaleBlocks(cols: number): Source {
  return elements((index, stream) => {
    const col = index % cols;
    const blockStart = col - (col % Q8_BLOCK);
    const peak = stream.integer(2 * (index - col + blockStart), blockStart, Math.min(cols, blockStart + Q8_BLOCK) - 1);
    return stream.pick(2 * index + 1, col === peak ? [-Q8_LARGEST, Q8_LARGEST] : [-2, -1, 1, 2]);
  });
}

/** ±1 in the last column and in one other. */
function twoNonzeros(cols: number): Source {
  return elements((index, stream) => {
    const col = index % cols;
    const isLive = col === cols - 1 || col === stream.integer(2 * (index - col), 0, cols - 1);
    return isLive ? stream.pick(2 * index + 1, [-1, 1]) : 0;
  });
}

/** ±1, with more of +1 in every group, so that neither a lost group nor a wrapped index can leave a sum as it is. */
export function placedSigns(cols: number): Source {
  return elements((index) => ((index % cols) % 4 !== 0 && isOddlyPlaced(index) ? -1 : 1));
}

/** Every block of any length has a step of 1, and all its other elements lie just short of a code. */
function nearCodes(cols: number): Source {
  return elements(
    (index, stream) => stream.pick(index, [-1, 1]) * ((index % cols) % Q8_BLOCK === 0 ? Q8_LARGEST : 63 / 64),
  );
}

export const MATRIX_FAMILIES: Readonly<Record<string, MatrixFamily>> = {
  uniform: {
    about: 'values in ±1; quantized weights are scaled as a quantizer would scale them',
    independent: true,
    draw: () => ({ w: UNIT_WEIGHTS, x: uniform(-1, 1) }),
  },
  integers: {
    about: 'small integers: every summation order is exact',
    independent: true,
    draw: () => ({ w: INTEGER_WEIGHTS, x: SMALL_INTEGERS }),
  },
  sparse: {
    about: 'small integers with few nonzero weights in a row: exact in a 16-bit accumulator too',
    independent: true,
    draw: ({ w_type }) => ({ w: SPARSE_WEIGHTS, x: isQuant(w_type) ? SIGNS : SMALL_INTEGERS }),
  },
  two_terms: {
    about: 'small integers with two nonzero inputs: exact in a bf16 accumulator, with quantized weights too',
    independent: true,
    draw: ({ cols }) => ({ w: INTEGER_WEIGHTS, x: twoNonzeros(cols) }),
  },
  full_scale: {
    about: 'sparse integer weights, and ±127 in every 32 inputs: unchanged by 8-bit activations',
    independent: true,
    draw: ({ cols }) => ({ w: SPARSE_WEIGHTS, x: fullScaleBlocks(cols) }),
  },
  random_bits: {
    about: 'quantized weights of random bits, with negative and subnormal scales where the format has them',
    independent: true,
    suits: ({ w_type }) => isQuant(w_type),
    draw: () => ({ w: RANDOM_BLOCKS, x: uniform(-1, 1) }),
  },
  faint_scales: {
    about: "random codes, under scale tensors that lie outside f16's range",
    independent: true,
    pastF16: true,
    suits: ({ w_type }) => isScaled(w_type),
    draw: () => ({ w: FAINT_SCALES, x: uniform(-1, 1) }),
  },
  positive: {
    about: 'positive inputs and positive float weights: nothing cancels',
    independent: true,
    draw: ({ w_type }) => ({ w: isQuant(w_type) ? UNIT_WEIGHTS : uniform(0, 1), x: uniform(0, 1) }),
  },
  outliers: {
    about: 'one input in 32 is up to 64 times larger',
    independent: true,
    draw: () => ({ w: UNIT_WEIGHTS, x: outliers(64) }),
  },
  wide_range: {
    about: 'inputs and float weights from 2⁻¹² to 16',
    independent: true,
    draw: ({ w_type }) => ({ w: isQuant(w_type) ? UNIT_WEIGHTS : wideRange(-12, 4), x: wideRange(-12, 4) }),
  },
  large: {
    about: 'products near 40: a long row of them overflows f16',
    suits: ({ w_type, act_type }) => !isQuant(w_type) && act_type !== 'f16',
    draw: () => ({ w: integers(5, 7), x: integers(6, 8) }),
  },
  sweep: {
    about: 'each row has a few small weights, and the rows together cover every column: exact at any precision',
    draw: ({ cols }) => ({ w: SWEPT_WEIGHTS, x: placedSigns(cols) }),
  },
  near_codes: {
    about: 'inputs just short of their 8-bit codes, which a quantizer that floors or truncates misses by a whole step',
    draw: ({ cols }) => ({ w: SWEPT_WEIGHTS, x: nearCodes(cols) }),
  },
  tiny: {
    about: "inputs in ±2⁻¹⁰: a floor under an 8-bit block's largest size costs most of its codes",
    independent: true,
    draw: () => ({ w: UNIT_WEIGHTS, x: uniform(-(2 ** -10), 2 ** -10) }),
  },
  huge: {
    about: 'the weights of `sweep`, and inputs of ±2¹⁷: a cap at the largest value of a narrower format shows',
    pastF16: true,
    draw: () => ({ w: SWEPT_WEIGHTS, x: oneOf([-(2 ** 17), 2 ** 17]) }),
  },
  cancelling: {
    about: "inputs of 4,096 and then −2,048, on the same weights: partial sums and a block's sum overflow f16",
    independent: true,
    draw: ({ cols }) => ({
      w: withHalvesAlike(UNIT_WEIGHTS),
      x: elements((index) => (index % cols < cols / 2 ? 4096 : -2048)),
    }),
  },
};

export const FAINT_SCALES_CASE = {
  why: 'a scale must not pass through f16',
  rows: 5,
  cols: 128,
  input: 'faint_scales',
} as const;

/** `sizes` are the op's other sizes. Quantized weights have one live group of 32 in a row, and so need 137 rows. */
export function probeCases<Sizes extends object>(sizes: Sizes): (Sizes & EdgeCase<MatrixParams>)[] {
  const why = 'every column decides an exact sum';
  return [
    { why, ...sizes, rows: 9, cols: 261, input: 'sweep' },
    { why, ...sizes, rows: 41, cols: 1031, input: 'sweep', level: 'narrow' },
    { why, ...sizes, rows: 137, cols: 4133, input: 'sweep', level: 'narrow' },
    { why: 'the end of a long row counts', ...sizes, rows: 4, cols: 65_571, input: 'sweep', level: 'narrow' },
    { why: '8-bit activations are rounded to nearest', ...sizes, rows: 17, cols: 512, input: 'near_codes' },
    { why: 'small blocks keep all their codes', ...sizes, rows: 33, cols: 256, input: 'tiny', level: 'narrow' },
    { why: 'a cap must not be there', ...sizes, rows: 9, cols: 64, input: 'huge', level: 'narrow' },
    ...SCALED_WEIGHT_TYPES.map((w_type) => ({ ...FAINT_SCALES_CASE, ...sizes, w_type })),
    { why: 'partial sums overflow f16, where results do not', ...sizes, rows: 16, cols: 4096, input: 'cancelling' },
  ];
}

/** A prompt often has a path of its own, with tiles of tokens. */
export const PROMPT_SWEEP = {
  why: 'every column decides an exact sum, in whole tiles of tokens',
  tokens: 33,
  rows: 137,
  cols: 4133,
  input: 'sweep',
  level: 'narrow',
} as const;

/** Whether a block's sum overflows depends on the kernel's path for each type. */
export const OFFSET_CASES = each({
  why: "the sum of a block's inputs, which meets the offset, overflows f16",
  w_type: [...QUANT_TYPES, ...SCALED_WEIGHT_TYPES].filter((type) => offsetGroupSize(type) > 0),
  rows: 32,
  cols: 512,
  input: 'cancelling',
  level: 'narrow',
});

/** An odd count of zero points in a row, and blocks of 128 × 128 that are partial at both edges. */
export const SCALED_CASES = SCALED_WEIGHT_TYPES.map((w_type) => {
  const [rows, cols] = scalesOf(w_type)[0].tile;
  const sizes =
    rows === 128 ? { rows: 144, cols: 288 } : { rows: 6, cols: Math.max(96, cols < Infinity ? 3 * cols : 0) };
  return { why: 'every code and every scale counts', w_type, ...sizes, input: 'random_bits' };
});

export const QUANT_CASES = [
  // Three blocks a row: an odd count, and at addresses that are no multiple of 4.
  ...QUANT_TYPES.map((w_type) => ({
    why: 'every bit of a block counts',
    w_type,
    rows: 6,
    cols: 3 * BLOCKS[w_type].elements,
    input: 'random_bits',
  })),
  ...SCALED_CASES,
  ...each({
    why: "a checkpoint's projection",
    w_type: ['fp8_e4m3_block', 'nvfp4_modelopt', 'mxfp4_safetensors', 'int4_g128'],
    rows: 2112,
    cols: 4096,
    level: 'full',
  }),
];
