/** The table of number formats. A new format is an entry here, and a decoder in each backend. */
import { E4M3, E5M2, UE8M0 } from './byte-floats.ts';
import { bf16ToNumber, f16ToNumber, numberToBf16, numberToF16 } from './half.ts';
import {
  type BlockLayout,
  bits,
  counting,
  E2M1_LEVELS,
  IQ4_LEVELS,
  linear,
  nibbles,
  plane,
  RUN,
  SIGNED_BYTES,
  SIX_BIT_GROUPS,
  table,
  times,
} from './quant/layouts.ts';
import { SCALED, type ScaledType, type ScaleTensor } from './quant/scaled-formats.ts';

export type TensorData = Float64Array | Float32Array | Int32Array | Uint16Array | Uint8Array;

/** The unit of storage. A row is always a whole number of blocks. */
export interface Block {
  readonly elements: number;
  readonly bytes: number;
}

export interface Format extends Block {
  /** The typed array that holds it. */
  readonly array: new (
    buffer: ArrayBufferLike,
    byteOffset: number,
    length: number,
  ) => TensorData;
  /** Its type id in a GGUF file, and its dtype in a safetensors file. */
  readonly gguf?: number;
  readonly safetensors?: string;
  /** For a float that is held as its bits. */
  readonly decode?: (bits: number) => number;
  readonly encode?: (value: number) => number;
  /** For codes that fill their bytes from the low bits up: what each stands for. */
  readonly codes?: ArrayLike<number>;
  /** Tensors of their own, applied to the values in this order. */
  readonly scales?: readonly ScaleTensor[];
}

export interface FloatFormat extends Format {
  /** The most that rounding to nearest changes a normal value, relative to it. */
  readonly roundoff: number;
  readonly smallestNormal: number;
  readonly largest: number;
  readonly round: (value: number) => number;
}

/** ggml's way: codes and their scales together in each block. */
export interface QuantFormat extends Format, BlockLayout {
  readonly array: Uint8ArrayConstructor;
}

/** The size and the limits of a float laid out as in IEEE 754. */
function ieee(exponentBits: number, fractionBits: number): Omit<FloatFormat, 'array' | 'round'> {
  const bias = 2 ** (exponentBits - 1) - 1;
  return {
    elements: 1,
    bytes: (1 + exponentBits + fractionBits) / 8,
    roundoff: 2 ** -(fractionBits + 1),
    smallestNormal: 2 ** (1 - bias),
    largest: (2 - 2 ** -fractionBits) * 2 ** bias,
  };
}

function quant(entry: Omit<QuantFormat, 'array' | 'elements'>): QuantFormat {
  return { array: Uint8Array, elements: RUN * entry.runs.length, ...entry };
}

const FLOATS = {
  f32: { ...ieee(8, 23), array: Float32Array, gguf: 0, safetensors: 'F32', round: Math.fround },
  f16: {
    ...ieee(5, 10),
    array: Uint16Array,
    gguf: 1,
    safetensors: 'F16',
    decode: f16ToNumber,
    encode: numberToF16,
    round: (value: number): number => f16ToNumber(numberToF16(value)),
  },
  bf16: {
    ...ieee(8, 7),
    array: Uint16Array,
    gguf: 30,
    safetensors: 'BF16',
    decode: bf16ToNumber,
    encode: numberToBf16,
    round: (value: number): number => bf16ToNumber(numberToBf16(value)),
  },
} satisfies Record<string, FloatFormat>;

const ONE_BYTE = { elements: 1, bytes: 1, array: Uint8Array };

/** Codes and scales are stored in these. No kernel computes in them. */
const BYTE_FLOATS = {
  fp8_e4m3: { ...ONE_BYTE, ...E4M3, safetensors: 'F8_E4M3' },
  fp8_e5m2: { ...ONE_BYTE, ...E5M2, safetensors: 'F8_E5M2' },
  ue8m0: { ...ONE_BYTE, ...UE8M0, safetensors: 'F8_E8M0' },
} satisfies Record<string, FloatFormat>;

const QUANTS = {
  q4_0: quant({ gguf: 2, bytes: 18, scale: 0, ...nibbles(2), ...linear(4, 8) }),
  q4_1: quant({ gguf: 3, bytes: 20, scale: 0, min: 2, ...nibbles(4), ...linear(4, 0) }),
  q5_0: quant({ gguf: 6, bytes: 22, scale: 0, ...nibbles(6, 2), ...linear(5, 16) }),
  q5_1: quant({ gguf: 7, bytes: 24, scale: 0, min: 2, ...nibbles(8, 4), ...linear(5, 0) }),
  q8_0: quant({
    gguf: 8,
    bytes: 34,
    scale: 0,
    groupSize: 32,
    runs: times(2, (run) => ({ low: bits(2 + RUN * run, 0, 8) })),
    ...table(SIGNED_BYTES),
  }),
  q2_k: quant({
    gguf: 10,
    bytes: 84,
    scale: 80,
    min: 82,
    groupSize: 16,
    groupLevels: counting(16, 0),
    groupScales: times(16, (g) => ({ low: bits(g, 0, 4) })),
    groupMins: times(16, (g) => ({ low: bits(g, 4, 4) })),
    runs: times(16, (run) => ({ low: plane(16, 2, 32, run) })),
    ...linear(2, 0),
  }),
  q3_k: quant({
    gguf: 11,
    bytes: 110,
    scale: 108,
    groupSize: 16,
    groupLevels: counting(64, -32),
    groupScales: times(16, (g) => ({
      low: bits(96 + (g % 8), 4 * (g >> 3), 4),
      high: bits(104 + (g % 4), 2 * (g >> 2), 2),
    })),
    runs: times(16, (run) => ({ low: plane(32, 2, 32, run), high: plane(0, 1, 32, run) })),
    ...linear(3, 4),
  }),
  q4_k: quant({
    gguf: 12,
    bytes: 144,
    ...SIX_BIT_GROUPS,
    runs: times(16, (run) => ({ low: plane(16, 4, 32, run) })),
    ...linear(4, 0),
  }),
  q5_k: quant({
    gguf: 13,
    bytes: 176,
    ...SIX_BIT_GROUPS,
    runs: times(16, (run) => ({ low: plane(48, 4, 32, run), high: plane(16, 1, 32, run) })),
    ...linear(5, 0),
  }),
  q6_k: quant({
    gguf: 14,
    bytes: 210,
    scale: 208,
    groupSize: 16,
    groupLevels: SIGNED_BYTES,
    groupScales: times(16, (g) => ({ low: bits(192 + g, 0, 8) })),
    runs: times(16, (run) => ({ low: plane(0, 4, 64, run), high: plane(128, 2, 32, run) })),
    ...linear(6, 32),
  }),
  iq4_nl: quant({ gguf: 20, bytes: 18, scale: 0, ...nibbles(2), ...table(IQ4_LEVELS) }),
  mxfp4: quant({ gguf: 39, bytes: 17, scale: 0, scaleIsExponent: true, ...nibbles(1), ...table(E2M1_LEVELS) }),
  iq4_xs: quant({
    gguf: 23,
    bytes: 136,
    scale: 0,
    groupSize: 32,
    groupLevels: counting(64, -32),
    groupScales: times(8, (g) => ({
      low: bits(4 + (g >> 1), 4 * (g % 2), 4),
      high: bits(2 + (g >> 2), 2 * (g % 4), 2),
    })),
    runs: times(16, (run) => ({ low: plane(8, 4, 16, run) })),
    ...table(IQ4_LEVELS),
  }),
  nvfp4: quant({
    gguf: 40,
    bytes: 36,
    scale: 0,
    scalesAreFp8: true,
    groupSize: 16,
    runs: times(4, (run) => ({ low: bits(4 + 8 * run, 0, 4) })),
    runsFolded: true,
    ...table(E2M1_LEVELS),
  }),
};

export const FORMATS = {
  ...FLOATS,
  ...BYTE_FLOATS,
  ...QUANTS,
  ...SCALED,
  i32: { elements: 1, bytes: 4, array: Int32Array, gguf: 26, safetensors: 'I32' },
  f64: { elements: 1, bytes: 8, array: Float64Array, gguf: 28, safetensors: 'F64' },
} satisfies Record<string, Format>;

export type FloatType = keyof typeof FLOATS;
export type ByteFloatType = keyof typeof BYTE_FLOATS;
export type Fp8Type = Exclude<ByteFloatType, 'ue8m0'>;
export type QuantType = keyof typeof QUANTS;
/** Weights that are one operand. Those of a `ScaledType` come with others. */
export type WeightType = FloatType | QuantType;
/** What the host can hold. */
export type HostType = keyof typeof FORMATS;
/** What a device can hold: `f64` exists for the reference alone. */
export type DType = Exclude<HostType, 'f64'>;

/** The first is the default of every convention that chooses a format. */
export const FLOAT_TYPES = Object.keys(FLOATS) as ['f32', ...FloatType[]];
export const FP8_TYPES = ['fp8_e4m3', 'fp8_e5m2'] as const;
export const BYTE_FLOAT_TYPES = Object.keys(BYTE_FLOATS) as ByteFloatType[];
export const QUANT_TYPES = Object.keys(QUANTS) as QuantType[];
export const WEIGHT_TYPES = [...FLOAT_TYPES, ...QUANT_TYPES] as const;

/** The table, for code that asks only how a format is stored. */
export const BLOCKS: Readonly<Record<HostType, Format>> = FORMATS;

/** One of ggml's formats. */
export function isBlockQuant(dtype: HostType): dtype is QuantType {
  return dtype in QUANTS;
}

/** Codes whose scales are tensors of their own. */
export function isScaled(dtype: HostType): dtype is ScaledType {
  return dtype in SCALED;
}

/** Either of those: bytes in dense rows, which mean nothing without their scales. */
export function isQuant(dtype: HostType): dtype is QuantType | ScaledType {
  return isBlockQuant(dtype) || isScaled(dtype);
}

export function scalesOf(dtype: HostType): readonly ScaleTensor[] {
  return BLOCKS[dtype].scales ?? [];
}

export function isByteFloat(dtype: HostType): dtype is ByteFloatType {
  return dtype in BYTE_FLOATS;
}

/** A float of 16 bits. */
export function isNarrow(dtype: HostType): dtype is Exclude<FloatType, 'f32'> {
  return dtype === 'f16' || dtype === 'bf16';
}

export function elementCount(shape: readonly number[]): number {
  return shape.reduce((count, size) => count * size, 1);
}

export function rowLength(shape: readonly number[]): number {
  return shape.at(-1) ?? 1;
}

export function byteLength(dtype: HostType, elements: number): number {
  return (elements / FORMATS[dtype].elements) * FORMATS[dtype].bytes;
}

export function roundUp(value: number, multiple: number): number {
  return Math.ceil(value / multiple) * multiple;
}
