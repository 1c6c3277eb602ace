import { describe, expect, test } from 'vitest';
import { scalesOf } from '../dtype.ts';
import { Stream } from '../random.ts';
import { oneOf } from '../sources.ts';
import { valuesOf, zeroTensor } from '../tensor.ts';
import { SCALE_TYPES, SCALED_WEIGHT_TYPES, scaleShape } from './scaled-formats.ts';
import { exactCodes, RANDOM_CODES, seededCodes } from './scaled-sources.ts';

const SHAPE = [6, 384];

function drawn(source, dtype) {
  const scales = scalesOf(dtype).map((scale) => {
    const type = SCALE_TYPES[scale.name];
    return [scale.name, zeroTensor(type === 'act_type' ? 'f16' : type, scaleShape(scale, SHAPE))];
  });
  const tensor = { ...zeroTensor(dtype, SHAPE), scales: Object.fromEntries(scales) };
  source(tensor, new Stream('scaled'));
  return valuesOf(tensor);
}

describe.each(SCALED_WEIGHT_TYPES)('%s', (dtype) => {
  test('exact codes hold the values that they are given, times one power of two', () => {
    const plain = oneOf([-3, -2, -1, 0, 1, 2, 3]);
    const factor = dtype.startsWith('nvfp4') ? 1 / 16 : 1 / 4;
    const given = drawn(plain, 'f32');
    expect(drawn(exactCodes(plain, true), dtype).findIndex((value, i) => value !== given[i] * factor)).toBe(-1);
  });

  test('seeded codes have about the deviation asked for, and random ones are finite', () => {
    const values = drawn(seededCodes(0.02), dtype);
    const deviation = Math.sqrt(values.reduce((total, value) => total + value * value, 0) / values.length);
    expect(Math.abs(Math.log2(deviation / 0.02))).toBeLessThan(1);
    expect(drawn(RANDOM_CODES, dtype).every((value) => Math.abs(value) <= 256)).toBe(true);
  });
});
