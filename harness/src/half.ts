/** The bits of the two 16-bit float formats. */
const float = new Float32Array(1);
const word = new Uint32Array(float.buffer);

/** The value of one step of the significand, for each f16 exponent field. */
const F16_STEPS = Float64Array.from({ length: 31 }, (_, exponent) => 2 ** (Math.max(exponent, 1) - 25));

export function f16ToNumber(bits: number): number {
  const exponent = (bits >> 10) & 0x1f;
  const fraction = bits & 0x3ff;
  const sign = bits & 0x8000 ? -1 : 1;
  if (exponent === 31) return fraction === 0 ? sign * Infinity : Number.NaN;
  return sign * (exponent === 0 ? fraction : fraction + 1024) * F16_STEPS[exponent];
}

export function bf16ToNumber(bits: number): number {
  word[0] = bits << 16;
  return float[0];
}

/** The power of two at or below a normal f32. */
export function powerOfTwoAtMost(value: number): number {
  float[0] = value;
  word[0] &= 0x7f800000;
  return float[0];
}

/** Drops the low `count` bits, rounding to nearest with ties to even. */
function shiftRounded(bits: number, count: number): number {
  return (bits + (1 << (count - 1)) - 1 + ((bits >>> count) & 1)) >>> count;
}

/** Rounds to f32 and then to f16, as a kernel would. */
export function numberToF16(value: number): number {
  if (Number.isNaN(value)) return 0x7e00;
  float[0] = value;
  const sign = (word[0] >>> 16) & 0x8000;
  const magnitude = word[0] & 0x7fffffff;
  const exponent = (magnitude >>> 23) - 127;
  if (exponent > 15) return sign | 0x7c00;
  if (exponent >= -14) return sign | shiftRounded(magnitude - ((127 - 15) << 23), 13);
  if (exponent < -25) return sign;
  return sign | shiftRounded((magnitude & 0x7fffff) | 0x800000, -1 - exponent);
}

/** Rounds to f32 and then to bf16, as a kernel would. */
export function numberToBf16(value: number): number {
  if (Number.isNaN(value)) return 0x7fc0;
  float[0] = value;
  return shiftRounded(word[0], 16);
}
