/** Reads and writes the fields of the block that starts at byte `block`. */
import { E4M3 } from '../byte-floats.ts';
import { bf16ToNumber, f16ToNumber, numberToBf16, numberToF16 } from '../half.ts';
import type { Stream } from '../random.ts';
import type { Bits, BlockLayout, Field } from './layouts.ts';

/** A scale of one byte is the exponent field of a bf16, except that 0 and 255 are ordinary powers of two. */
const BF16_FRACTION_BITS = 7;

function readBits(bytes: Uint8Array, block: number, { byte, shift, width }: Bits): number {
  return (bytes[block + byte] >> shift) & ((1 << width) - 1);
}

function writeBits(bytes: Uint8Array, block: number, { byte, shift, width }: Bits, value: number): void {
  const mask = ((1 << width) - 1) << shift;
  bytes[block + byte] = (bytes[block + byte] & ~mask) | ((value << shift) & mask);
}

export function readField(bytes: Uint8Array, block: number, { low, high }: Field): number {
  const value = readBits(bytes, block, low);
  return high === undefined ? value : value | (readBits(bytes, block, high) << low.width);
}

export function writeField(bytes: Uint8Array, block: number, { low, high }: Field, value: number): void {
  writeBits(bytes, block, low, value);
  if (high !== undefined) writeBits(bytes, block, high, value >> low.width);
}

export function readHalf(bytes: Uint8Array, at: number): number {
  return f16ToNumber(bytes[at] | (bytes[at + 1] << 8));
}

export function writeHalf(bytes: Uint8Array, at: number, value: number): void {
  const half = numberToF16(value);
  bytes[at] = half;
  bytes[at + 1] = half >> 8;
}

export function readScale(layout: BlockLayout, bytes: Uint8Array, block: number): number {
  const { scale, scaleIsExponent, scalesAreFp8 } = layout;
  // ggml reads the code of NaN as zero. No quantizer sets the sign bit.
  if (scalesAreFp8) return E4M3.decode(bytes[block + scale] & 0x7f) || 0;
  if (!scaleIsExponent) return readHalf(bytes, block + scale);
  const exponent = bytes[block + scale];
  return exponent === 0 || exponent === 255 ? 2 ** (exponent - 127) : bf16ToNumber(exponent << BF16_FRACTION_BITS);
}

/** An exponent keeps only the power of two at or below the size of the value. */
export function writeScale(
  { scale, scaleIsExponent, scalesAreFp8 }: BlockLayout,
  bytes: Uint8Array,
  block: number,
  value: number,
): void {
  if (scalesAreFp8) bytes[block + scale] = E4M3.encode(Math.abs(value));
  else if (scaleIsExponent) bytes[block + scale] = numberToBf16(value) >> BF16_FRACTION_BITS;
  else writeHalf(bytes, block + scale, value);
}

/** How many scales `readScale` finds in a block. It takes the place of the block to be one byte further for each. */
export function scalesInBlock({ scalesAreFp8, runs }: BlockLayout): number {
  return scalesAreFp8 ? runs.length : 1;
}

export function fillRandomBytes(bytes: Uint8Array, stream: Stream): void {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const words = Math.floor(bytes.length / 4);
  for (let word = 0; word < words; word++) view.setInt32(4 * word, stream.bits(word), true);
  for (let at = 4 * words; at < bytes.length; at++) bytes[at] = stream.bits(at);
}
