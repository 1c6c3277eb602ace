import { readValues, tensorOfBytes, valuesOf } from '@opdiff/harness/tensor';
import { expect, test } from 'vitest';
import { describeGolden } from './support/golden.ts';
import { GOLDEN_TYPES, goldenQuants } from './support/golden-quants.ts';

/** The sign of a zero means nothing in these formats. */
const asF32 = (values) => Array.from(values, (value) => Math.fround(value) + 0);

describeGolden('quant blocks against ggml', () => {
  test.each(GOLDEN_TYPES)('%s decodes to the same f32 values, whole and from the middle', (dtype) => {
    const { blocks, values } = goldenQuants(dtype);
    const tensor = tensorOfBytes(dtype, [4, 512], blocks);
    expect(asF32(valuesOf(tensor))).toEqual(asF32(values));
    expect(asF32(readValues(tensor, 768, new Float64Array(256)))).toEqual(asF32(values.subarray(768, 1024)));
  });
});
