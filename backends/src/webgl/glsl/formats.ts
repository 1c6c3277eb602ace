import { BYTE_FLOAT_TYPES, FLOAT_TYPES } from '@opdiff/harness/dtype';
import { SIDE_SHIFT } from '../storage.ts';

/** A shader knows a float format by its place in this list. */
export const NUMBERED_FORMATS: readonly string[] = [...FLOAT_TYPES, ...BYTE_FLOAT_TYPES];

/**
 * Texels and float formats. Conversions work on bits, because a device may flush subnormals in arithmetic and in
 * GLSL's own half packing.
 */
export const FORMATS_GLSL = /* glsl */ `
precision highp float;
precision highp int;
precision highp sampler2D;
precision highp usampler2DArray;

${NUMBERED_FORMATS.map((name, number) => `const int ${name.toUpperCase()} = ${number};`).join('\n')}
const uint F32_INFINITY = 0x7f800000u;
const uint F32_NAN = 0x7fc00000u;
const uint F16_INFINITY = 0x7c00u;
// The exponent biases of f32 and f16 differ by 127 - 15.
const uint REBIAS = 112u << 23;

ivec3 placeOf(int texel, int shift) {
  int row = texel >> shift;
  return ivec3(texel - (row << shift), row & ${(1 << SIDE_SHIFT) - 1}, row >> ${SIDE_SHIFT});
}

// Code at of those that fill the texels from first on, with 4 or 8 bits each.
uint packedAt(usampler2DArray words, int first, int shift, int at, int width) {
  int inWord = width == 4 ? 3 : 2;
  uint word = texelFetch(words, placeOf(first + (at >> inWord), shift), 0).r;
  return (word >> (width * (at & ((1 << inWord) - 1)))) & ((1u << width) - 1u);
}

// A view is its offset, then the strides of z, y and x.
int stepsOf(ivec4 view, int z, int y, int x) {
  return z * view[1] + y * view[2] + x * view[3];
}

float fromF16(uint bits) {
  uint size = bits & 0x7fffu;
  uint wide = size >= F16_INFINITY ? (size << 13) | F32_INFINITY : (size << 13) + REBIAS;
  uint subnormal = floatBitsToUint(float(int(size)) * ${2 ** -24});
  return uintBitsToFloat((size < 0x400u ? subnormal : wide) | ((bits & 0x8000u) << 16));
}

float fromE4m3(uint bits) {
  uint size = bits & 0x7fu;
  uint number = size < 8u ? floatBitsToUint(float(int(size)) * ${2 ** -9}) : (size << 20) + (120u << 23);
  return uintBitsToFloat((size == 0x7fu ? F32_NAN : number) | ((bits & 0x80u) << 24));
}

// The nibbles of the constant are the sizes of the codes, doubled.
float fromE2m1(uint code) {
  return float((0xc8643210u >> (4u * (code & 7u))) & 15u) * (code < 8u ? 0.5 : -0.5);
}

// Bytes 0 and 255, which are 2^-127 and NaN, both have the top bit of the fraction set.
float fromUe8m0(uint bits) {
  return uintBitsToFloat((bits << 23) | (bits == 0u || bits == 255u ? 0x400000u : 0u));
}

float fromBits(uint bits, int format) {
  if (format == FP8_E4M3) return fromE4m3(bits);
  if (format == UE8M0) return fromUe8m0(bits);
  if (format == F16 || format == FP8_E5M2) return fromF16(format == F16 ? bits : bits << 8);
  return uintBitsToFloat(format == BF16 ? bits << 16 : bits);
}

// Drops the low bits, to nearest with ties to even.
uint dropBits(uint bits, int count) {
  return (bits + (1u << (count - 1)) - 1u + ((bits >> count) & 1u)) >> count;
}

// A NaN keeps its payload, and stays a NaN if none of that fits.
uint toF16(uint size) {
  int exponent = int(size >> 23) - 127;
  if (size > F32_INFINITY) return F16_INFINITY | max((size >> 13) & 0x3ffu, 1u);
  if (exponent > 15) return F16_INFINITY;
  if (exponent >= -14) return dropBits(size - REBIAS, 13);
  if (exponent < -25) return 0u;
  return dropBits((size & 0x7fffffu) | 0x800000u, -1 - exponent);
}

uint toBf16(uint size) {
  if (size > F32_INFINITY) return max(size >> 16, 0x7f81u);
  return dropBits(size, 16);
}

// It saturates at the code top. least is f32's exponent field at the smallest normal.
uint toFp8(uint size, int fraction, int least, uint top) {
  int below = least - int(size >> 23);
  if (size > F32_INFINITY) return 0x7fu;
  if (below <= 0) return min(dropBits(size - (uint(least - 1) << 23), 23 - fraction), top);
  return dropBits((size & 0x7fffffu) | 0x800000u, min(23 - fraction + below, 25));
}

uint toBits(float value, int format) {
  uint bits = floatBitsToUint(value);
  if (format <= F32) return bits;
  uint size = bits & 0x7fffffffu;
  // A scale goes up to a power of two.
  if (format == UE8M0) return (size + 0x7fffffu) >> 23;
  if (format == FP8_E4M3) return ((bits >> 24) & 0x80u) | toFp8(size, 3, 121, 0x7eu);
  if (format == FP8_E5M2) return ((bits >> 24) & 0x80u) | toFp8(size, 2, 113, 0x7bu);
  return ((bits >> 16) & 0x8000u) | (format == F16 ? toF16(size) : toBf16(size));
}
`;
