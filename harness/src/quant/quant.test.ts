import { describe, expect, test } from 'vitest';
import { FORMATS, QUANT_TYPES, WEIGHT_TYPES } from '../dtype.ts';
import { Stream } from '../random.ts';
import { valuesOf, zeroTensor } from '../tensor.ts';
import { decodeBlocks, offsetGroupSize } from './decode.ts';
import { readScale } from './fields.ts';
import { RUN } from './layouts.ts';
import { INTEGER_WEIGHTS, SPARSE_WEIGHTS } from './probes.ts';
import { RANDOM_BLOCKS, seededWeights } from './sources.ts';

function drawn(source, dtype, shape) {
  const tensor = zeroTensor(dtype, shape);
  source(tensor, new Stream(dtype));
  return tensor;
}

const mean = (values) => values.reduce((total, value) => total + value, 0) / values.length;

test('a q4_0 block, by hand: low nibbles first, less 8, times the scale', () => {
  const data = new Uint8Array(18).fill(0x88);
  data.set([0x00, 0xb8, 0xf0, 0x19]);
  const values = valuesOf({ dtype: 'q4_0', shape: [32], data });
  expect([values[0], values[16], values[1], values[17], values[2]]).toEqual([4, -3.5, -0.5, 3.5, 0]);
});

test.each(WEIGHT_TYPES)('seeded %s weights have zero mean and the deviation asked for', (dtype) => {
  const values = valuesOf(drawn(seededWeights(0.02), dtype, [64, 1024]));
  expect(Math.abs(mean(values))).toBeLessThan(0.0005);
  expect(Math.sqrt(mean(values.map((value) => value * value))) / 0.02).toBeCloseTo(1, 1);
});

describe.each(QUANT_TYPES)('%s', (dtype) => {
  const { elements, bytes } = FORMATS[dtype];

  test('random blocks are finite, and every bit of a block changes some value', () => {
    const tensor = drawn(RANDOM_BLOCKS, dtype, [6, elements]);
    const values = valuesOf(tensor);
    expect(Math.max(...values.map(Math.abs))).toBeLessThanOrEqual(8);
    for (let bit = 0; bit < 8 * bytes; bit++) {
      // nvfp4's scales have no sign.
      if (dtype === 'nvfp4' && bit < 32 && bit % 8 === 7) continue;
      const data = tensor.data.map((byte, at) => (at % bytes === bit >> 3 ? byte ^ (1 << (bit & 7)) : byte));
      expect(valuesOf({ ...tensor, data }).some((value, i) => value !== values[i])).toBe(true);
    }
  });

  test('random blocks have subnormal scales, and negative ones if the format can', () => {
    const { data } = drawn(RANDOM_BLOCKS, dtype, [6, 3 * elements]);
    const scales = Array.from({ length: 18 }, (_, block) => readScale(FORMATS[dtype], data, block * bytes));
    expect(scales.some((scale) => scale !== 0 && Math.abs(scale) < 2 ** (dtype === 'nvfp4' ? -6 : -14))).toBe(true);
    expect(scales.some((scale) => scale < 0)).toBe(!dtype.endsWith('fp4'));
  });

  test('integer probes are small multiples of a power of two', () => {
    const values = valuesOf(drawn(INTEGER_WEIGHTS, dtype, [4, 512]));
    expect(values.every((value) => Number.isInteger(32 * value) && Math.abs(value) <= 16)).toBe(true);
    expect(values.filter((value) => value !== 0).length).toBeGreaterThan(values.length / 2);
  });

  test('sparse probes have one live group in a row, and another in the next row', () => {
    const { groupSize } = FORMATS[dtype];
    const groups = 512 / groupSize;
    const live = new Set();
    valuesOf(drawn(SPARSE_WEIGHTS, dtype, [groups, 512])).forEach((value, index) => {
      if (value !== 0) live.add(Math.floor(index / groupSize));
    });
    expect(live.size).toBe(groups);
    expect(new Set([...live].map((group) => group % groups)).size).toBe(groups);
  });
});

test.each(QUANT_TYPES.filter(offsetGroupSize))('the offset of a %s group is what a code of 0 decodes to', (dtype) => {
  const tensor = drawn(RANDOM_BLOCKS, dtype, [FORMATS[dtype].elements]);
  const { runs, groupSize, highBitsPacked } = FORMATS[dtype];
  const offsets = new Float64Array(FORMATS[dtype].elements / groupSize);
  decodeBlocks(dtype, tensor.data, 0, new Float64Array(FORMATS[dtype].elements), offsets);
  for (const { low, high } of runs) {
    tensor.data.fill(0, low.byte, low.byte + RUN);
    if (high) tensor.data.fill(0, high.byte, high.byte + (highBitsPacked ? 2 : RUN));
  }
  expect(valuesOf(tensor).every((value, i) => value === offsets[Math.floor(i / groupSize)])).toBe(true);
});
