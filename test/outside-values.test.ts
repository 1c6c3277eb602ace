/** Our decoders against what ggml, PyTorch, transformers and onnxruntime gave: see outside-values.py. */
import { readFileSync } from 'node:fs';
import { BYTE_VALUES } from '@opdiff/backends/cpu/formats/bytes';
import { BYTE_FLOAT_TYPES, FORMATS, isByteFloat } from '@opdiff/harness/dtype';
import { withScales } from '@opdiff/harness/quant/scale-operands';
import { tensorOfBytes, valuesOf } from '@opdiff/harness/tensor';
import { expect, test } from 'vitest';

const SCALE_TYPES = { w_scale_act: 'f32', w_scale_ue8m0: 'ue8m0', w_zero: 'uint4' };

const bytesOf = (hex: string) => Uint8Array.from(Buffer.from(hex, 'hex'));
const ENTRIES = JSON.parse(readFileSync(new URL('outside-values.json', import.meta.url), 'utf8')).map((entry) => ({
  ...entry,
  values: [...new Float32Array(bytesOf(entry.values).buffer)],
}));

test.each(ENTRIES)('$dtype decodes as in $source', ({ dtype, shape, operands, values }) => {
  const tensors = Object.entries<string>(operands).map(([name, hex]) => [
    name,
    tensorOfBytes(SCALE_TYPES[name] ?? dtype, shape, bytesOf(hex)),
  ]);
  const ours = [...valuesOf(withScales(Object.fromEntries(tensors)).w)].map(Math.fround);
  // Adding zero drops the sign of a zero, which means nothing in a product.
  const plain = (list: number[]) => (isByteFloat(dtype) ? list : list.map((value) => value + 0));
  expect(plain(ours)).toEqual(plain(values));
});

test.each(BYTE_FLOAT_TYPES)("%s: the cpu backend has PyTorch's values, and each is encoded as its code", (dtype) => {
  const { values } = ENTRIES.find((entry) => entry.dtype === dtype);
  expect([...BYTE_VALUES[dtype]]).toEqual(values);
  expect(values.filter((value, code) => Number.isFinite(value) && FORMATS[dtype].encode(value) !== code)).toEqual([]);
});
