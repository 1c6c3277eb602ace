/** Decodes every format but ggml's blocks: its elements one by one, and then the scale tensors that it has. */
import { BLOCKS, type HostType, scalesOf, type TensorData } from './dtype.ts';
import { cached } from './helpers.ts';
import { type ScaleTensor, scaleShape } from './quant/scaled-formats.ts';
import type { Tensor } from './tensor.ts';

/** A long read looks its values up. The table takes milliseconds to fill, which a run of small cases is spared. */
const MIN_TABULATED = 1024;
const tables = new Map<HostType, Float32Array>();

export function readUnscaled(dtype: HostType, data: TensorData, start: number, out: Float64Array): void {
  const { decode, codes } = BLOCKS[dtype];
  if (decode !== undefined && out.length >= MIN_TABULATED) {
    const table = cached(tables, dtype, () =>
      new Float32Array(256 ** data.BYTES_PER_ELEMENT).map((_, bits) => decode(bits)),
    );
    for (let i = 0; i < out.length; i++) out[i] = table[data[start + i]];
  } else if (decode !== undefined) {
    for (let i = 0; i < out.length; i++) out[i] = decode(data[start + i]);
  } else if (codes?.length === 16) {
    for (let i = 0, at = start; i < out.length; i++, at++) out[i] = codes[(data[at >>> 1] >> (4 * (at & 1))) & 15];
  } else if (codes !== undefined) {
    for (let i = 0; i < out.length; i++) out[i] = codes[data[start + i]];
  } else {
    out.set(data.subarray(start, start + out.length));
  }
}

/** Takes `values`, which are the tensor's from element `start` on, through one of its scale tensors. */
export function applyScale(scale: ScaleTensor, tensor: Tensor, start: number, values: Float64Array): void {
  const { name, tile, apply } = scale;
  const stored = tensor.scales?.[name];
  if (stored === undefined) throw new Error(`a tensor of ${tensor.dtype} lacks its ${name}`);
  const [rows, cols] = tensor.shape.slice(-2);
  const [height, width] = scaleShape(scale, tensor.shape).slice(-2);
  const numbers = new Float64Array(width);
  for (let i = 0; i < values.length; ) {
    const [row, col] = [Math.floor((start + i) / cols), (start + i) % cols];
    if (i === 0 || col === 0) {
      const scaleRow = Math.floor(row / rows) * height + Math.floor((row % rows) / tile[0]);
      readUnscaled(stored.dtype, stored.data, scaleRow * width, numbers);
    }
    const number = numbers[Math.floor(col / tile[1])];
    const end = Math.min(values.length, i + cols - col, i + tile[1] - (col % tile[1]));
    if (apply === 'multiply') for (; i < end; i++) values[i] *= number;
    else if (apply === 'divide') for (; i < end; i++) values[i] /= number;
    else for (; i < end; i++) values[i] -= number;
  }
}

export function readElements(tensor: Tensor, start: number, out: Float64Array): void {
  readUnscaled(tensor.dtype, tensor.data, start, out);
  for (const scale of scalesOf(tensor.dtype)) applyScale(scale, tensor, start, out);
}
