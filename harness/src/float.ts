import { type ByteFloatType, type FloatType, FORMATS } from './dtype.ts';

const float = new Float32Array(1);
const word = new Uint32Array(float.buffer);

/** The nearest value of the type. */
export function roundTo(dtype: FloatType | ByteFloatType, value: number): number {
  return FORMATS[dtype].round(value);
}

/** The distance between the two values of the type that lie around `value`. */
export function ulp(dtype: FloatType | ByteFloatType, value: number): number {
  const { roundoff, smallestNormal } = FORMATS[dtype];
  const size = Math.max(Math.abs(value), smallestNormal);
  if (!Number.isFinite(size)) return size;
  float[0] = size;
  word[0] &= 0x7f800000;
  // Rounding to f32 may have carried into the next power of two.
  const power = float[0] > size ? float[0] / 2 : float[0];
  return 2 * roundoff * power;
}

/** The largest power of two that is at most the size of `value`. */
export function powerOfTwoBelow(value: number): number {
  return ulp('f32', value) * 2 ** 23;
}
