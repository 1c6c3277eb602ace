export const FLOAT_TYPES = ['f32', 'f16', 'bf16'] as const;
export const QUANT_TYPES = [
  'q4_0',
  'q4_1',
  'q5_0',
  'q5_1',
  'q8_0',
  'q2_k',
  'q3_k',
  'q4_k',
  'q5_k',
  'q6_k',
  'iq4_nl',
  'mxfp4',
] as const;
export const WEIGHT_TYPES = [...FLOAT_TYPES, ...QUANT_TYPES] as const;

export type FloatType = (typeof FLOAT_TYPES)[number];
export type QuantType = (typeof QUANT_TYPES)[number];
export type WeightType = FloatType | QuantType;
/** What a device can hold. */
export type DType = WeightType | 'i32';
/** What the host can hold: `f64` exists for the reference alone. */
export type HostType = DType | 'f64';

export interface Block {
  readonly elements: number;
  readonly bytes: number;
}

/** The unit of storage of each type. A row is always a whole number of blocks. */
export const BLOCKS: Readonly<Record<HostType, Block>> = {
  f64: { elements: 1, bytes: 8 },
  f32: { elements: 1, bytes: 4 },
  i32: { elements: 1, bytes: 4 },
  f16: { elements: 1, bytes: 2 },
  bf16: { elements: 1, bytes: 2 },
  q4_0: { elements: 32, bytes: 18 },
  q4_1: { elements: 32, bytes: 20 },
  q5_0: { elements: 32, bytes: 22 },
  q5_1: { elements: 32, bytes: 24 },
  q8_0: { elements: 32, bytes: 34 },
  q2_k: { elements: 256, bytes: 84 },
  q3_k: { elements: 256, bytes: 110 },
  q4_k: { elements: 256, bytes: 144 },
  q5_k: { elements: 256, bytes: 176 },
  q6_k: { elements: 256, bytes: 210 },
  iq4_nl: { elements: 32, bytes: 18 },
  mxfp4: { elements: 32, bytes: 17 },
};

export function isQuant(dtype: HostType): dtype is QuantType {
  return BLOCKS[dtype].elements > 1;
}

export function elementCount(shape: readonly number[]): number {
  return shape.reduce((count, size) => count * size, 1);
}

export function byteLength(dtype: HostType, elements: number): number {
  return (elements / BLOCKS[dtype].elements) * BLOCKS[dtype].bytes;
}

export function roundUp(value: number, multiple: number): number {
  return Math.ceil(value / multiple) * multiple;
}
