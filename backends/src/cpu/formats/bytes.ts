/** The value of each code of a byte or a nibble. */
import type { ByteFloatType } from '@opdiff/harness/dtype';
import { f16At } from './half.ts';

export const IQ4_LEVELS = Int8Array.of(-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113);
export const E2M1_LEVELS = Float32Array.of(0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6);

function e4m3Value(bits: number): number {
  if ((bits & 0x7f) === 0x7f) return Number.NaN;
  const exponent = (bits >> 3) & 15;
  const size = exponent === 0 ? (bits & 7) / 512 : ((8 + (bits & 7)) << exponent) / 1024;
  return bits < 0x80 ? size : -size;
}

const tabulate = (value: (bits: number) => number): Float32Array => new Float32Array(256).map((_, bits) => value(bits));

export const BYTE_VALUES: Readonly<Record<ByteFloatType, Float32Array>> = {
  fp8_e4m3: tabulate(e4m3Value),
  // It is the top byte of an f16.
  fp8_e5m2: tabulate((bits) => f16At(Uint8Array.of(0, bits), 0)),
  ue8m0: tabulate((bits) => (bits === 255 ? Number.NaN : 2 ** (bits - 127))),
};
