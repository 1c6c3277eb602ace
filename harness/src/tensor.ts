import {
  BLOCKS,
  byteLength,
  elementCount,
  type HostType,
  isBlockQuant,
  isQuant,
  scalesOf,
  type TensorData,
} from './dtype.ts';
import { decodeBlocks, offsetGroupSize } from './quant/decode.ts';
import { encodeBlocks, isEncodable } from './quant/encode.ts';
import type { ScaleName } from './quant/scaled-formats.ts';
import { applyScale, readElements } from './read-elements.ts';

export type { TensorData };

/** A dense, row-major tensor in host memory. Narrow floats are held as their bits, and quant types as packed blocks. */
export interface Tensor {
  readonly dtype: HostType;
  readonly shape: readonly number[];
  readonly data: TensorData;
  /** The scale tensors that its format has, which `withScales` takes from the operands beside it. */
  readonly scales?: Readonly<Partial<Record<ScaleName, Tensor>>>;
}

/** Views bytes, which must be aligned for the type, as its typed array. */
export function typedView(dtype: HostType, bytes: Uint8Array): TensorData {
  if (isQuant(dtype)) return bytes;
  return new BLOCKS[dtype].array(bytes.buffer, bytes.byteOffset, bytes.length / BLOCKS[dtype].bytes);
}

export function bytesOf({ data }: Tensor): Uint8Array {
  return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
}

/** Shares the bytes if they are aligned, and copies them if not. */
export function tensorOfBytes(dtype: HostType, shape: readonly number[], bytes: Uint8Array): Tensor {
  const aligned = isQuant(dtype) || bytes.byteOffset % byteLength(dtype, 1) === 0;
  return { dtype, shape, data: typedView(dtype, aligned ? bytes : new Uint8Array(bytes)) };
}

export function zeroTensor(dtype: HostType, shape: readonly number[]): Tensor {
  return tensorOfBytes(dtype, shape, new Uint8Array(byteLength(dtype, elementCount(shape))));
}

/** Rounds the values to the type. Of the quant types, only q8_0 and q4_0 can be made so. */
export function tensorOfValues(dtype: HostType, shape: readonly number[], values: ArrayLike<number>): Tensor {
  const tensor = zeroTensor(dtype, shape);
  writeValues(tensor, 0, values);
  return tensor;
}

/** The tensor itself, or its values rounded to another type. */
export function convertedTo(dtype: HostType, tensor: Tensor): Tensor {
  return tensor.dtype === dtype ? tensor : tensorOfValues(dtype, tensor.shape, valuesOf(tensor));
}

/** Decodes `out.length` elements from element `start` on: the way to walk a matrix too large to decode whole. */
export function readValues(tensor: Tensor, start: number, out: Float64Array): Float64Array {
  const { dtype, data } = tensor;
  if (isBlockQuant(dtype)) decodeBlocks(dtype, data as Uint8Array, byteLength(dtype, start), out);
  else readElements(tensor, start, out);
  return out;
}

/** As `readValues`, for a format with offsets. `offsets` gets that of each group: what its code of 0 stands for. */
export function readWithOffsets(tensor: Tensor, start: number, out: Float64Array, offsets: Float64Array): void {
  const { dtype, data } = tensor;
  if (isBlockQuant(dtype)) {
    decodeBlocks(dtype, data as Uint8Array, byteLength(dtype, start), out, offsets);
    return;
  }
  out.fill(0);
  for (const scale of scalesOf(dtype)) applyScale(scale, tensor, start, out);
  for (let group = 0; group < offsets.length; group++) offsets[group] = out[group * offsetGroupSize(dtype)];
  readElements(tensor, start, out);
}

export function writeValues({ dtype, data }: Tensor, start: number, values: ArrayLike<number>): void {
  const { encode } = BLOCKS[dtype];
  if (isEncodable(dtype)) encodeBlocks(dtype, values, data as Uint8Array, byteLength(dtype, start));
  else if (isQuant(dtype)) throw new Error(`${dtype} blocks cannot be written as single values`);
  else if (encode === undefined) data.set(values, start);
  else for (let i = 0; i < values.length; i++) data[start + i] = encode(values[i]);
}

/** Every element, decoded. An f64 tensor gives its own array, so copy the result before changing it. */
export function valuesOf(tensor: Tensor): Float64Array {
  if (tensor.data instanceof Float64Array) return tensor.data;
  return readValues(tensor, 0, new Float64Array(elementCount(tensor.shape)));
}

/** An f64 tensor of the same shape, with each element changed. */
export function mapValues(tensor: Tensor, change: (value: number, index: number) => number): Tensor {
  return { dtype: 'f64', shape: tensor.shape, data: valuesOf(tensor).map(change) };
}

export function denseStrides(shape: readonly number[]): number[] {
  return shape.map((_, axis) => elementCount(shape.slice(axis + 1)));
}

export function coordinatesOf(index: number, shape: readonly number[]): number[] {
  return denseStrides(shape).map((stride, axis) => Math.floor(index / stride) % shape[axis]);
}
