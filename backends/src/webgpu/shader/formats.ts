import { library } from './link.ts';

/** Conversions between f32 and the 16-bit formats, none of which needs `shader-f16`. */
export const CONVERSIONS = library(/* wgsl */ `
fn from_f16(bits: u32) -> f32 { return unpack2x16float(bits).x; }

fn from_bf16(bits: u32) -> f32 { return bitcast<f32>(bits << 16); }

fn quad_from_f32(words: vec4u) -> vec4f { return bitcast<vec4f>(words); }

fn quad_from_f16(words: vec2u) -> vec4f { return vec4f(unpack2x16float(words.x), unpack2x16float(words.y)); }

fn quad_from_bf16(words: vec2u) -> vec4f {
  return bitcast<vec4f>(vec4u(words.x << 16, words.x & 0xffff0000, words.y << 16, words.y & 0xffff0000));
}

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
