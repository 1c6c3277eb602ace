/** The two 16-bit float types: a table to widen them, and integer arithmetic to narrow to them. */

const PATTERNS = 1 << 16;

function f16Value(bits: number): number {
  const exponent = (bits >> 10) & 31;
  const fraction = (bits & 1023) / 1024;
  const sign = bits >> 15 === 1 ? -1 : 1;
  if (exponent === 31) return fraction === 0 ? sign * Infinity : Number.NaN;
  return exponent === 0 ? (sign * fraction) / 2 ** 14 : (sign * (1 + fraction) * (1 << exponent)) / 2 ** 15;
}

/** The value of each bit pattern. */
const F16_VALUES = new Float32Array(PATTERNS).map((_, bits) => f16Value(bits));
const BF16_VALUES = new Float32Array(new Int32Array(PATTERNS).map((_, bits) => bits << 16).buffer);

/** Four at a time, because the loop costs as much as the look-up. */
export function widen(
  type: 'f16' | 'bf16',
  source: Uint16Array,
  from: number,
  target: Float32Array,
  to: number,
  count: number,
): void {
  const values = type === 'f16' ? F16_VALUES : BF16_VALUES;
  let i = 0;
  for (; i + 4 <= count; i += 4) {
    target[to + i] = values[source[from + i]];
    target[to + i + 1] = values[source[from + i + 1]];
    target[to + i + 2] = values[source[from + i + 2]];
    target[to + i + 3] = values[source[from + i + 3]];
  }
  for (; i < count; i++) target[to + i] = values[source[from + i]];
}

const F32_INFINITY = 0x7f800000;
const F16_INFINITY = 0x7c00;
/** f32's exponent field at 2⁻¹⁴, the smallest normal f16. */
const SMALLEST_NORMAL_EXPONENT = 113;

/** `value / 2^shift`, to the nearest integer, with ties to even. */
export function divideRounded(value: number, shift: number): number {
  const quotient = value >> shift;
  const remainder = value - (quotient << shift);
  const half = 1 << (shift - 1);
  return remainder > half || (remainder === half && quotient % 2 === 1) ? quotient + 1 : quotient;
}

/** From the bits of an f32 without its sign. A carry out of the fraction raises the exponent, as it should. */
function f16Magnitude(magnitude: number): number {
  if (magnitude > F32_INFINITY) return F16_INFINITY | 0x200;
  const belowNormal = SMALLEST_NORMAL_EXPONENT - (magnitude >> 23);
  if (belowNormal <= 0) {
    return Math.min(divideRounded(magnitude - ((SMALLEST_NORMAL_EXPONENT - 1) << 23), 13), F16_INFINITY);
  }
  return belowNormal > 11 ? 0 : divideRounded((magnitude & 0x7fffff) + 0x800000, 13 + belowNormal);
}

function bf16Magnitude(magnitude: number): number {
  return magnitude > F32_INFINITY ? 0x7fc0 : divideRounded(magnitude, 16);
}

const single = new Float32Array(1);
const singleBits = new Int32Array(single.buffer);

/** Rounds `count` values to nearest, and stores their bits. */
export function narrow(
  type: 'f16' | 'bf16',
  source: Float32Array,
  from: number,
  target: Uint16Array,
  to: number,
  count: number,
): void {
  const isF16 = type === 'f16';
  for (let i = 0; i < count; i++) {
    single[0] = source[from + i];
    const magnitude = singleBits[0] & 0x7fffffff;
    target[to + i] = (singleBits[0] < 0 ? 0x8000 : 0) | (isF16 ? f16Magnitude(magnitude) : bf16Magnitude(magnitude));
  }
}

/** The little-endian f16 at any byte offset. */
export function f16At(bytes: Uint8Array, at: number): number {
  return F16_VALUES[bytes[at] | (bytes[at + 1] << 8)];
}

export function signedByte(byte: number): number {
  return (byte << 24) >> 24;
}
