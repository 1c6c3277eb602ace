import { library } from './link.ts';

/** Conversions between f32 and the narrower floats, none of which needs `shader-f16`. */
export const CONVERSIONS = library(/* wgsl */ `
fn from_f16(bits: u32) -> f32 { return unpack2x16float(bits).x; }

fn from_bf16(bits: u32) -> f32 { return bitcast<f32>(bits << 16); }

fn quad_from_f32(words: vec4u) -> vec4f { return bitcast<vec4f>(words); }

fn quad_from_f16(words: vec2u) -> vec4f { return vec4f(unpack2x16float(words.x), unpack2x16float(words.y)); }

fn quad_from_bf16(words: vec2u) -> vec4f {
  return bitcast<vec4f>(vec4u(words.x << 16, words.x & 0xffff0000, words.y << 16, words.y & 0xffff0000));
}

// The exponent's bias rises from 7 to 127. A subnormal is a count of steps.
fn quad_from_fp8_e4m3(word: u32) -> vec4f {
  let bytes = vec4u(word) >> vec4u(0, 8, 16, 24);
  let size = bytes & vec4u(0x7f);
  let number = select((size << vec4u(20)) + (120u << 23), bitcast<vec4u>(vec4f(size) / 512), size < vec4u(8));
  return bitcast<vec4f>(select(number, vec4u(0x7fc00000), size == vec4u(0x7f)) | ((bytes & vec4u(0x80)) << vec4u(24)));
}

// The bias rises from 15 to 127, and the top exponent, of infinity and NaN, becomes f32's.
fn quad_from_fp8_e5m2(word: u32) -> vec4f {
  let bytes = vec4u(word) >> vec4u(0, 8, 16, 24);
  let size = bytes & vec4u(0x7f);
  let normal = (size << vec4u(21)) + select(vec4u(112u << 23), vec4u(224u << 23), size >= vec4u(0x7c));
  let number = select(normal, bitcast<vec4u>(vec4f(size) / 65536), size < vec4u(4));
  return bitcast<vec4f>(number | ((bytes & vec4u(0x80)) << vec4u(24)));
}

// Bytes 0 and 255, which are 2^-127 and NaN, both have the top bit of the fraction set.
fn quad_from_ue8m0(word: u32) -> vec4f {
  let bytes = (vec4u(word) >> vec4u(0, 8, 16, 24)) & vec4u(0xff);
  return bitcast<vec4f>((bytes << vec4u(23)) | select(vec4u(), vec4u(0x400000), bytes % 255 == vec4u()));
}

fn quad_from_uint4(word: u32) -> vec4f { return vec4f((vec4u(word) >> vec4u(0, 4, 8, 12)) & vec4u(0xf)); }

// The nibbles of the constant are the sizes of the codes, doubled.
fn quad_from_e2m1(word: u32) -> vec4f {
  let codes = vec4u(word) >> vec4u(0, 4, 8, 12);
  let doubled = vec4f((vec4u(0xc8643210) >> (4 * (codes & vec4u(7)))) & vec4u(0xf));
  return doubled * select(vec4f(0.5), vec4f(-0.5), (codes & vec4u(8)) != vec4u());
}

fn from_fp8_e4m3(bits: u32) -> f32 { return quad_from_fp8_e4m3(bits).x; }

fn from_fp8_e5m2(bits: u32) -> f32 { return quad_from_fp8_e5m2(bits).x; }

fn from_ue8m0(bits: u32) -> f32 { return quad_from_ue8m0(bits).x; }

// Drops the low bits, rounding to nearest and ties to even.
fn round_off(bits: u32, dropped: u32) -> u32 {
  return (bits + (1u << (dropped - 1)) - 1 + ((bits >> dropped) & 1)) >> dropped;
}

fn to_bf16(value: f32) -> u32 {
  let bits = bitcast<u32>(value);
  let is_nan = (bits & 0x7fffffff) > 0x7f800000;
  return select(round_off(bits, 16), 0x7fc0, is_nan);
}

// pack2x16float may truncate, may flush subnormals, and gives any value on overflow.
fn to_f16(value: f32) -> u32 {
  let bits = bitcast<u32>(value);
  let magnitude = bits & 0x7fffffff;
  let exponent = magnitude >> 23;
  // The exponent's bias falls from 127 to 15.
  let normal = min(round_off(magnitude - (112u << 23), 13), 0x7c00);
  let subnormal = round_off((magnitude & 0x7fffff) | 0x800000, min(126 - exponent, 25));
  let number = select(subnormal, normal, exponent > 112);
  return ((bits >> 16) & 0x8000) | select(number, 0x7e00, magnitude > 0x7f800000);
}
`);
