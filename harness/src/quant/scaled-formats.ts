/** The formats whose codes lie side by side in rows, with their scales in tensors of their own, as checkpoints have them. */
import { E4M3, E5M2 } from '../byte-floats.ts';
import { counting, E2M1_LEVELS } from './layouts.ts';

/** The scale tensors that there are, each with its type. Those of an operand `w` are the operands `w_scale` and so on. */
export const SCALE_TYPES = {
  scale: 'f32',
  scale_ue8m0: 'ue8m0',
  scale_e4m3: 'fp8_e4m3',
  scale_act: 'act_type',
  zero: 'uint4',
} as const;

export type ScaleName = keyof typeof SCALE_TYPES;

/** One number for each tile of a matrix: a scale or a zero point. */
export interface ScaleTensor {
  readonly name: ScaleName;
  /** Powers of two, or `Infinity` for a whole axis. Tiles at the edges may be partial. */
  readonly tile: readonly [rows: number, cols: number];
  readonly apply: 'multiply' | 'divide' | 'subtract';
}

const LEVELS = {
  fp8_e4m3: counting(256, 0).map(E4M3.decode),
  fp8_e5m2: counting(256, 0).map(E5M2.decode),
  e2m1: Float64Array.from(E2M1_LEVELS),
  uint4: counting(16, 0),
};

export type CodeType = keyof typeof LEVELS;

export interface ScaledFormat {
  readonly array: Uint8ArrayConstructor;
  readonly elements: number;
  readonly bytes: number;
  /** Of two codes in a byte, the first is the low nibble. */
  readonly code: CodeType;
  /** What each code stands for. */
  readonly codes: Float64Array;
  /** They are applied in this order. */
  readonly scales: readonly ScaleTensor[];
}

/** A row is a whole number of runs of `elements`. */
function scaled(code: CodeType, elements: number, ...scales: ScaleTensor[]): ScaledFormat {
  const codes = LEVELS[code];
  return { array: Uint8Array, elements, bytes: (elements * Math.log2(codes.length)) / 8, code, codes, scales };
}

const multiplyBy = (name: ScaleName, tile: ScaleTensor['tile']): ScaleTensor => ({ name, tile, apply: 'multiply' });

const FP8_CODES = ['fp8_e4m3', 'fp8_e5m2'] as const;
const TILES = {
  tensor: [Infinity, Infinity],
  channel: [1, Infinity],
  block: [128, 128],
  token: [1, Infinity],
  group: [1, 128],
} as const;

/** Each FP8 type with each of these tilings, and with f32 scales unless the name ends in `_ue8m0`. */
function fp8<const Scaling extends `${keyof typeof TILES}${'' | '_ue8m0'}`>(
  scalings: readonly Scaling[],
): Record<`${(typeof FP8_CODES)[number]}_${Scaling}`, ScaledFormat> {
  const entries = FP8_CODES.flatMap((code) =>
    scalings.map((scaling) => {
      const [tiling, type] = scaling.split('_');
      const scale = multiplyBy(type === undefined ? 'scale' : 'scale_ue8m0', TILES[tiling as keyof typeof TILES]);
      return [`${code}_${scaling}`, scaled(code, 1, scale)];
    }),
  );
  return Object.fromEntries(entries);
}

function nvfp4(apply: ScaleTensor['apply']): ScaledFormat {
  return scaled('e2m1', 16, multiplyBy('scale_e4m3', [1, 16]), { name: 'scale', tile: TILES.tensor, apply });
}

/** As onnxruntime's MatMulNBits has it. */
function int4(group: number): ScaledFormat {
  const tile = [1, group] as const;
  return scaled('uint4', group, { name: 'zero', tile, apply: 'subtract' }, multiplyBy('scale_act', tile));
}

const FP8_WEIGHTS = fp8(['block', 'channel', 'tensor', 'block_ue8m0', 'channel_ue8m0', 'tensor_ue8m0']);
const FP8_ACTIVATIONS = fp8(['group', 'token', 'tensor', 'group_ue8m0']);

const SCALED_WEIGHTS = {
  ...FP8_WEIGHTS,
  nvfp4_modelopt: nvfp4('multiply'),
  nvfp4_compressed: nvfp4('divide'),
  mxfp4_safetensors: scaled('e2m1', 32, multiplyBy('scale_ue8m0', [1, 32])),
  int4_g32: int4(32),
  int4_g64: int4(64),
  int4_g128: int4(128),
};

/** Zero points are codes too, with no scales. */
export const SCALED = { ...SCALED_WEIGHTS, ...FP8_ACTIVATIONS, uint4: scaled('uint4', 2) };

export type ScaledType = keyof typeof SCALED;

export const SCALED_WEIGHT_TYPES = Object.keys(SCALED_WEIGHTS) as (keyof typeof SCALED_WEIGHTS)[];
export const FP8_WEIGHT_TYPES = Object.keys(FP8_WEIGHTS) as ['fp8_e4m3_block', ...(keyof typeof FP8_WEIGHTS)[]];
export const FP8_ACTIVATION_TYPES = Object.keys(FP8_ACTIVATIONS) as [
  'fp8_e4m3_group',
  ...(keyof typeof FP8_ACTIVATIONS)[],
];

/** Each matrix has scales of its own. A row of zero points is padded to a whole byte. */
export function scaleShape({ name, tile }: ScaleTensor, shape: readonly number[]): number[] {
  const [rows, cols] = shape.slice(-2).map((size, axis) => Math.floor((size - 1) / tile[axis]) + 1);
  return [...shape.slice(0, -2), rows, name === 'zero' ? cols + (cols % 2) : cols];
}
