import { readFileSync } from 'node:fs';
import { readSafetensorsHeader } from '@opdiff/checkpoints/safetensors/read';
import { QUANT_TYPES } from '@opdiff/harness/dtype';
import { readValues, tensorOfBytes, valuesOf } from '@opdiff/harness/tensor';
import { beforeAll, expect, test } from 'vitest';
import { describeGolden, goldenPath } from './support/golden.ts';

const SHAPE = [4, 512];
/** The sign of a zero means nothing in these formats. */
const asF32 = (values) => Array.from(values, (value) => Math.fround(value) + 0);

describeGolden('quant blocks against ggml', () => {
  let stored;

  beforeAll(async () => {
    const path = goldenPath('quants.safetensors');
    const { file, tensors } = await readSafetensorsHeader(path);
    await file.close();
    const bytes = readFileSync(path);
    stored = Object.fromEntries(
      tensors.map(({ name, start, end }) => [name.toLowerCase(), bytes.subarray(start, end)]),
    );
  });

  test.each(QUANT_TYPES)('%s decodes to the same f32 values, whole and from the middle', (dtype) => {
    const blocks = tensorOfBytes(dtype, SHAPE, stored[`${dtype}.blocks`]);
    const expected = asF32(tensorOfBytes('f32', SHAPE, stored[`${dtype}.values`]).data);
    expect(asF32(valuesOf(blocks))).toEqual(expected);
    expect(asF32(readValues(blocks, 768, new Float64Array(256)))).toEqual(expected.slice(768, 1024));
  });
});
