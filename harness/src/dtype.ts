/** The table of number formats. A new format is an entry here, and a decoder in each backend. */
import { E4M3, E5M2, UE8M0 } from './byte-floats.ts';
import { bf16ToNumber, f16ToNumber, numberToBf16, numberToF16 } from './half.ts';
import { QUANTS } from './quant/block-formats.ts';
import type { BlockLayout } from './quant/layouts.ts';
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
