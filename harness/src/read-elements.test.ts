/** Formats that opdiff does not offer, described as entries of its table would be. Values are worked by hand. */
import { expect, test } from 'vitest';
import { FORMATS, type Format } from './dtype.ts';
import { counting, E2M1_LEVELS, times } from './quant/layouts.ts';
import { readElements } from './read-elements.ts';

const packed = (elements: number, codes: ArrayLike<number>): Format => ({
  elements,
  bytes: 1,
  array: Uint8Array,
  codes,
});
const multiply = (value: number, scale: number): number => value * scale;

const E4M3 = packed(
  1,
  times(256, (byte) => {
    const [exponent, fraction] = [(byte >> 3) & 15, byte & 7];
    const size = exponent === 0 ? fraction * 2 ** -9 : (8 + fraction) * 2 ** (exponent - 10);
    return (byte & 0x7f) === 0x7f ? Number.NaN : byte & 0x80 ? -size : size;
  }),
);
const UINT4 = packed(2, counting(16, 0));

function decoded(format: Format, tensor: Parameters<typeof readElements>[1], start: number, count: number): number[] {
  const out = new Float64Array(count);
  readElements(format, tensor, start, out);
  return [...out];
}

test.each([
  { by: 'tensor', tile: [Infinity, Infinity], scales: [2], values: [2, -6, 896, 2, 2, 2, 2, 2, 2] },
  { by: 'channel', tile: [1, Infinity], scales: [2, 3, 5], values: [2, -6, 896, 3, 3, 3, 5, 5, 5] },
  { by: 'block, ragged at the edges', tile: [2, 2], scales: [2, 3, 5, 7], values: [2, -6, 1344, 2, 2, 3, 5, 5, 7] },
] as const)('FP8 scaled by $by', ({ tile, scales, values }) => {
  const format = { ...E4M3, scales: [{ name: 'scale', format: FORMATS.f32, tile, apply: multiply }] };
  // 1, -3, 448, and then ones.
  const data = Uint8Array.of(0x38, 0xc4, 0x7e, 0x38, 0x38, 0x38, 0x38, 0x38, 0x38);
  const tensor = { shape: [3, 3], data, scales: { scale: Float32Array.from(scales) } };
  expect(decoded(format, tensor, 0, 9)).toEqual(values);
  expect(decoded(format, tensor, 4, 5)).toEqual(values.slice(4));
  expect(() => decoded(format, { ...tensor, scales: {} }, 0, 9)).toThrow('the scale tensor scale is missing');
});

test('NVFP4: an FP8 scale for each 16 codes, and an f32 for the tensor', () => {
  const format: Format = {
    ...packed(2, E2M1_LEVELS),
    scales: [
      { name: 'group', format: E4M3, tile: [1, 16], apply: multiply },
      { name: 'global', format: FORMATS.f32, tile: [Infinity, Infinity], apply: (value, scale) => value / scale },
    ],
  };
  // Each byte holds 0.5 and then -6. The groups' scales are 1 and 256.
  const scales = { group: Uint8Array.of(0x38, 0x78), global: Float32Array.of(4) };
  const tensor = { shape: [1, 32], data: new Uint8Array(16).fill(0xf1), scales };
  expect(decoded(format, tensor, 14, 4)).toEqual([0.125, -1.5, 32, -384]);
});

test('int4 groups, with f16 scales and zero points whose rows are padded to a byte', () => {
  const format: Format = {
    ...UINT4,
    scales: [
      { name: 'zero', format: UINT4, tile: [1, 2], apply: (value, zero) => value - zero },
      { name: 'scale', format: FORMATS.f16, tile: [1, 2], apply: multiply },
    ],
  };
  // Zero points 8, 1, 2 and 3, 4, 5. Scales 1, 2, 0.5 and -1, 1, 1.
  const zero = Uint8Array.of(0x18, 0x02, 0x43, 0x05);
  const scale = Uint16Array.of(0x3c00, 0x4000, 0x3800, 0xbc00, 0x3c00, 0x3c00);
  const tensor = { shape: [2, 6], data: new Uint8Array(6).fill(0xf0), scales: { zero, scale } };
  expect(decoded(format, tensor, 0, 12)).toEqual([-8, 7, -2, 28, -1, 6.5, 3, -12, -4, 11, -5, 10]);
});

test.each(['f16', 'bf16'] as const)('a long read of %s gives what decoding each element gives', (dtype) => {
  const data = Uint16Array.from({ length: 2 ** 16 }, (_, bits) => bits);
  const out = new Float64Array(data.length - 1);
  readElements(FORMATS[dtype], { shape: [data.length], data }, 1, out);
  expect(out.findIndex((value, i) => !Object.is(value, FORMATS[dtype].decode(i + 1)))).toBe(-1);
});
