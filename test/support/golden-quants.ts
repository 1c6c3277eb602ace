import { readFileSync } from 'node:fs';
import { QUANT_TYPES, type QuantType } from '@opdiff/harness/dtype';
import { goldenPath } from './golden.ts';

/** ggml's values for the others are in outside-values.json. */
export const GOLDEN_TYPES = QUANT_TYPES.filter((type) => type !== 'iq4_xs' && type !== 'nvfp4');

/** Rows of 512 elements as packed blocks, and the values that ggml decodes from them. */
export function goldenQuants(type: QuantType): { blocks: Uint8Array; values: Float32Array } {
  const file = readFileSync(goldenPath('quants.safetensors'));
  const dataStart = 8 + file.readUInt32LE(0);
  const header = JSON.parse(file.toString('utf8', 8, dataStart));
  const [blocks, values] = ['blocks', 'values'].map((part) => {
    const [start, end] = header[`${type.toUpperCase()}.${part}`].data_offsets;
    return new Uint8Array(file.subarray(dataStart + start, dataStart + end));
  });
  return { blocks, values: new Float32Array(values.buffer) };
}
