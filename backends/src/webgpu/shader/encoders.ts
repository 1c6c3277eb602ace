import { library } from './link.ts';

/** f32 to the floats of one byte. FP8 rounds to nearest and saturates, and ue8m0 rounds up. */
export const ENCODERS = library(/* wgsl */ `
// least is f32's exponent field at the smallest normal, and top the largest finite code.
fn to_fp8(value: f32, fraction: u32, least: u32, top: u32) -> u32 {
  let bits = bitcast<u32>(value);
  let magnitude = bits & 0x7fffffff;
  let exponent = magnitude >> 23;
  let normal = min(round_off(magnitude - ((least - 1) << 23), 23 - fraction), top);
  let subnormal = round_off((magnitude & 0x7fffff) | 0x800000, min(23 - fraction + least - min(exponent, least), 25));
  let number = select(subnormal, normal, exponent >= least);
  return ((bits >> 24) & 0x80) | select(number, 0x7f, magnitude > 0x7f800000);
}

fn to_fp8_e4m3(value: f32) -> u32 { return to_fp8(value, 3, 121, 0x7e); }

fn to_fp8_e5m2(value: f32) -> u32 { return to_fp8(value, 2, 113, 0x7b); }

fn to_ue8m0(value: f32) -> u32 { return (bitcast<u32>(value) + 0x7fffff) >> 23; }
`);

/** For each type: its pairs of bytes of codes, its scale, and the `bits` of one `pair`. */
const BLOCK_CODES = {
  q8_0: {
    pairs: 16,
    scale: 'abs(peak) / 127',
    bits: (steps: (place: string) => string) => /* wgsl */ `
      let codes = bitcast<vec2u>(vec2i(round(vec2f(${steps('2 * pair')}, ${steps('2 * pair + 1')})))) & vec2u(0xff);
      let bits = codes.x | (codes.y << 8);`,
  },
  q4_0: {
    pairs: 8,
    scale: 'peak / -8',
    bits: (steps: (place: string) => string) => /* wgsl */ `
      let four = vec4f(${['0', '16', '1', '17'].map((place) => steps(`2 * pair + ${place}`))});
      let bits = dot(min(vec4u(four + 8.5), vec4u(15)), vec4u(1, 0x10, 0x100, 0x1000));`,
  },
};

/** `quantize_x_to_y`, which makes one block of the 32 elements from `start` on. */
export function blockQuantizer(source: string, target: string, type: keyof typeof BLOCK_CODES): string {
  const { pairs, scale, bits } = BLOCK_CODES[type];
  return /* wgsl */ `
fn quantize_${source}_to_${target}(start: u32, block: u32) {
  var peak = 0.0;
  for (var i = 0u; i < 32; i++) {
    let value = load_${source}(start + i);
    if (abs(value) > abs(peak)) { peak = value; }
  }
  let scale = ${scale};
  let factor = select(1 / scale, 0, scale == 0);
  let first = block * ${pairs + 1};
  put_${target}(first, to_f16(scale));
  for (var pair = 0u; pair < ${pairs}; pair++) {
    ${bits((place) => `load_${source}(start + ${place}) * factor`)}
    put_${target}(first + 1 + pair, bits);
  }
}`;
}
