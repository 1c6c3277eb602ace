import fc from 'fast-check';
import { expect, test } from 'vitest';
import { roundTo, ulp } from './float.ts';
import { bf16ToNumber, f16ToNumber, numberToBf16, numberToF16 } from './half.ts';

test('f16 bits have their IEEE values', () => {
  const bits = [0x3c00, 0xc000, 0x7bff, 0x0001, 0x03ff, 0x0400, 0x8000, 0x7c00, 0x3555];
  const values = [1, -2, 65504, 2 ** -24, 1023 * 2 ** -24, 2 ** -14, -0, Infinity, 0.333251953125];
  expect(bits.map(f16ToNumber)).toEqual(values);
});

test('every f16 and bf16 survives a round trip', () => {
  const changed = [];
  for (let bits = 0; bits < 65536; bits++) {
    const [half, brain] = [f16ToNumber(bits), bf16ToNumber(bits)];
    if (!Number.isNaN(half) && numberToF16(half) !== bits) changed.push(`f16 ${bits}`);
    if (!Number.isNaN(brain) && numberToBf16(brain) !== bits) changed.push(`bf16 ${bits}`);
  }
  expect(changed).toEqual([]);
});

test('ties round to even, at both ends of the range too', () => {
  const ties = [2049, 2051, 65519, 65520, 2 ** -25, 3 * 2 ** -25, 1.5 * 2 ** -25];
  expect(ties.map((value) => roundTo('f16', value))).toEqual([2048, 2052, 65504, Infinity, 0, 2 ** -23, 2 ** -24]);
  expect([257, 259, -257].map((value) => roundTo('bf16', value))).toEqual([256, 260, -256]);
});

test('rounding moves a value by half an ulp at most', () => {
  const values = fc.float({ min: -60000, max: 60000, noNaN: true });
  fc.assert(
    fc.property(values, fc.constantFrom('f16', 'bf16'), (value, dtype) => {
      expect(Math.abs(roundTo(dtype, value) - value)).toBeLessThanOrEqual(ulp(dtype, value) / 2);
    }),
    { seed: 1, numRuns: 2000 },
  );
});

test('an ulp doubles at a power of two and not before', () => {
  expect([ulp('f32', 1), ulp('f32', 1 - 2 ** -40), ulp('f16', 2048), ulp('f16', 0)]).toEqual([
    2 ** -23,
    2 ** -24,
    2,
    2 ** -24,
  ]);
});
