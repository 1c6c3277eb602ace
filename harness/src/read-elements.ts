/** Decodes every format but ggml's blocks: its elements one by one, and then the scale tensors that it has. */
import type { Format, ScaleTensor, TensorData } from './dtype.ts';
import { cached } from './helpers.ts';

interface StoredValues {
  readonly shape: readonly number[];
  readonly data: TensorData;
  readonly scales?: Readonly<Record<string, TensorData>>;
}

/** A long read looks its values up. The table takes milliseconds to fill, which a run of small cases is spared. */
const MIN_TABULATED = 1024;
const tables = new Map<Format['decode'], Float32Array>();

function readUnscaled({ elements, decode, codes }: Format, data: TensorData, start: number, out: Float64Array): void {
  if (decode !== undefined && out.length >= MIN_TABULATED) {
    const table = cached(tables, decode, () =>
      new Float32Array(256 ** data.BYTES_PER_ELEMENT).map((_, bits) => decode(bits)),
    );
    for (let i = 0; i < out.length; i++) out[i] = table[data[start + i]];
  } else if (decode !== undefined) {
    for (let i = 0; i < out.length; i++) out[i] = decode(data[start + i]);
  } else if (codes !== undefined) {
    const width = 8 / elements;
    for (let i = 0, at = start; i < out.length; i++, at++) {
      out[i] = codes[(data[Math.floor(at / elements)] >> (width * (at % elements))) & (2 ** width - 1)];
    }
  } else {
    out.set(data.subarray(start, start + out.length));
  }
}

/** All axes but the last count as rows. Each row of scales starts at a whole byte. */
function applyScale(
  { name, format, tile, apply }: ScaleTensor,
  tensor: StoredValues,
  start: number,
  out: Float64Array,
): void {
  const cols = tensor.shape.at(-1) ?? 1;
  const data = tensor.scales?.[name];
  if (data === undefined) throw new Error(`the scale tensor ${name} is missing`);
  const blocksInRow = Math.ceil((Math.floor((cols - 1) / tile[1]) + 1) / format.elements);
  const scales = new Float64Array(blocksInRow * format.elements);
  for (let i = 0; i < out.length; i++) {
    const [row, col] = [Math.floor((start + i) / cols), (start + i) % cols];
    if (i === 0 || col === 0) readUnscaled(format, data, Math.floor(row / tile[0]) * scales.length, scales);
    out[i] = apply(out[i], scales[Math.floor(col / tile[1])]);
  }
}

export function readElements(format: Format, tensor: StoredValues, start: number, out: Float64Array): void {
  readUnscaled(format, tensor.data, start, out);
  if (format.scales !== undefined) for (const scale of format.scales) applyScale(scale, tensor, start, out);
}
