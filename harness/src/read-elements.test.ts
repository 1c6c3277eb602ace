/** Values are worked by hand. */
import { expect, test } from 'vitest';
import { FORMATS } from './dtype.ts';
import { readValues, tensorOfBytes, tensorOfValues, valuesOf } from './tensor.ts';

const floats = (...values: number[]) => tensorOfValues('f32', [values.length], values);
const bytes = (dtype, ...codes: number[]) => tensorOfBytes(dtype, [codes.length], Uint8Array.from(codes));

test.each([
  { dtype: 'fp8_e4m3_tensor', scales: { scale: floats(2) }, values: [2, -6, 896, 2, 2, 2] },
  { dtype: 'fp8_e4m3_channel', scales: { scale: floats(2, 3) }, values: [2, -6, 896, 3, 3, 3] },
  {
    dtype: 'fp8_e4m3_channel_ue8m0',
    scales: { scale_ue8m0: bytes('ue8m0', 126, 129) },
    values: [0.5, -1.5, 224, 4, 4, 4],
  },
] as const)('$dtype', ({ dtype, scales, values }) => {
  // 1, -3, 448, and then ones.
  const tensor = { dtype, shape: [2, 3], data: Uint8Array.of(0x38, 0xc4, 0x7e, 0x38, 0x38, 0x38), scales };
  expect([...valuesOf(tensor)]).toEqual(values);
  expect([...readValues(tensor, 2, new Float64Array(3))]).toEqual(values.slice(2, 5));
  expect(() => valuesOf({ ...tensor, scales: {} })).toThrow('lacks its scale');
});

test('blocks of 128 × 128 are partial at the edges, and start afresh in each matrix', () => {
  const [rows, cols] = [129, 130];
  const data = new Uint8Array(2 * rows * cols).fill(0x3c);
  const scales = { scale: floats(1, 2, 3, 4, 5, 6, 7, 8) };
  const values = valuesOf({ dtype: 'fp8_e5m2_block', shape: [2, rows, cols], data, scales });
  const corners = [0, 1].flatMap((matrix) =>
    [127, 128].flatMap((row) => [127, 128].map((col) => values[(matrix * rows + row) * cols + col])),
  );
  expect(corners).toEqual([1, 2, 3, 4, 5, 6, 7, 8]);
  expect(values[rows * cols]).toBe(5);
});

test.each([
  { dtype: 'nvfp4_modelopt', scale: 0.25 },
  { dtype: 'nvfp4_compressed', scale: 4 },
] as const)('$dtype: an FP8 scale for each 16 codes, and an f32 for the tensor', ({ dtype, scale }) => {
  // Each byte holds 0.5 and then -6. The groups' scales are 1 and 256.
  const scales = { scale_e4m3: bytes('fp8_e4m3', 0x38, 0x78), scale: floats(scale) };
  const tensor = { dtype, shape: [1, 32], data: new Uint8Array(16).fill(0xf1), scales };
  expect([...readValues(tensor, 14, new Float64Array(4))]).toEqual([0.125, -1.5, 32, -384]);
});

test('FP8 rounds to the even code at a tie, and saturates; ue8m0 rounds up', () => {
  expect([17, 19, 2 ** -10, 3 * 2 ** -10, 1e9, -Infinity].map(FORMATS.fp8_e4m3.round)).toEqual([
    16,
    20,
    0,
    2 ** -8,
    448,
    -448,
  ]);
  expect([9, 11, 15, 1e9].map(FORMATS.fp8_e5m2.round)).toEqual([8, 12, 16, 57_344]);
  expect([4, 4.001, 0, Infinity].map(FORMATS.ue8m0.round)).toEqual([4, 8, 2 ** -127, 2 ** 127]);
});

test.each(['f16', 'bf16'] as const)('a long read of %s gives what decoding each element gives', (dtype) => {
  const data = Uint16Array.from({ length: 2 ** 16 }, (_, bits) => bits);
  const out = readValues({ dtype, shape: [data.length], data }, 1, new Float64Array(data.length - 1));
  expect(out.findIndex((value, i) => !Object.is(value, FORMATS[dtype].decode(i + 1)))).toBe(-1);
});
