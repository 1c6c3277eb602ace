/** f32 values to the floats of one byte, and to ggml's q8_0 and q4_0 blocks. */
import type { ByteFloatType } from '@opdiff/harness/dtype';
import { f32 } from '../vectors.ts';
import { divideRounded, narrow } from './half.ts';

const single = new Float32Array(1);
const singleBits = new Int32Array(single.buffer);

/** The bits of the fraction, f32's exponent field at the smallest normal, and the largest finite code. */
const FP8 = {
  fp8_e4m3: { fraction: 3, leastExponent: 121, top: 0x7e },
  fp8_e5m2: { fraction: 2, leastExponent: 113, top: 0x7b },
};

/** From the bits of an f32 without its sign: to nearest, and no further than the largest code. */
function fp8Magnitude(magnitude: number, { fraction, leastExponent, top }: typeof FP8.fp8_e4m3): number {
  if (magnitude > 0x7f800000) return 0x7f;
  const belowNormal = leastExponent - (magnitude >> 23);
  if (belowNormal <= 0) return Math.min(divideRounded(magnitude - ((leastExponent - 1) << 23), 23 - fraction), top);
  return belowNormal > 5 ? 0 : divideRounded((magnitude & 0x7fffff) + 0x800000, 23 - fraction + belowNormal);
}

/** The exponent field of the power of two at or above an f32. */
const exponentAbove = (magnitude: number): number => (magnitude + 0x7fffff) >> 23;

export function roundUpToPower(values: Float32Array, at: number): void {
  single[0] = values[at];
  singleBits[0] = exponentAbove(singleBits[0]) << 23;
  values[at] = single[0];
}

export function encodeBytes(
  type: ByteFloatType,
  source: Float32Array,
  from: number,
  target: Uint8Array,
  to: number,
  count: number,
): void {
  for (let i = 0; i < count; i++) {
    single[0] = source[from + i];
    const magnitude = singleBits[0] & 0x7fffffff;
    const sign = singleBits[0] < 0 ? 0x80 : 0;
    target[to + i] = type === 'ue8m0' ? exponentAbove(magnitude) : sign | fp8Magnitude(magnitude, FP8[type]);
  }
}

const scaleBits = new Uint16Array(1);

/** Stores the block's scale, and leaves its reciprocal in `single`: zero for a block of zeros. */
function writeScale(source: Float32Array, from: number, top: number, bytes: Uint8Array, at: number): void {
  let peak = from;
  for (let i = from + 1; i < from + 32; i++) if (Math.abs(source[i]) > Math.abs(source[peak])) peak = i;
  single[0] = (top > 0 ? Math.abs(source[peak]) : source[peak]) / top;
  narrow('f16', single, 0, scaleBits, 0, 1);
  bytes[at] = scaleBits[0];
  bytes[at + 1] = scaleBits[0] >> 8;
  if (single[0] !== 0) single[0] = 1 / single[0];
}

type BlockEncoder = (source: Float32Array, from: number, bytes: Uint8Array, at: number) => void;

export const BLOCK_ENCODERS: Readonly<Record<string, BlockEncoder | undefined>> = {
  q8_0(source, from, bytes, at) {
    writeScale(source, from, 127, bytes, at);
    for (let i = 0; i < 32; i++) {
      const steps = f32(source[from + i] * single[0]);
      bytes[at + 2 + i] = steps < 0 ? steps - 0.5 : steps + 0.5;
    }
  },
  q4_0(source, from, bytes, at) {
    writeScale(source, from, -8, bytes, at);
    for (let i = 0; i < 16; i++) {
      const low = f32(f32(source[from + i] * single[0]) + 8.5) | 0;
      const high = f32(f32(source[from + 16 + i] * single[0]) + 8.5) | 0;
      bytes[at + 2 + i] = Math.min(low, 15) | (Math.min(high, 15) << 4);
    }
  },
};
