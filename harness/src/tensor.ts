import { byteLength, elementCount, type HostType, isQuant } from './dtype.ts';
import { bf16ToNumber, f16ToNumber, numberToBf16, numberToF16 } from './float.ts';
import { decodeBlocks } from './quant/decode.ts';

/** f16 and bf16 are held as their bits, and quant types as packed blocks. */
export type TensorData = Float64Array | Float32Array | Int32Array | Uint16Array | Uint8Array;

/** A dense, row-major tensor in host memory. */
export interface Tensor {
  readonly dtype: HostType;
  readonly shape: readonly number[];
  readonly data: TensorData;
}

/** Views bytes, which must be aligned for the type, as its typed array. */
export function typedView(dtype: HostType, bytes: Uint8Array): TensorData {
  const { buffer, byteOffset, length } = bytes;
  if (dtype === 'f64') return new Float64Array(buffer, byteOffset, length / 8);
  if (dtype === 'f32') return new Float32Array(buffer, byteOffset, length / 4);
  if (dtype === 'i32') return new Int32Array(buffer, byteOffset, length / 4);
  if (dtype === 'f16' || dtype === 'bf16') return new Uint16Array(buffer, byteOffset, length / 2);
  return bytes;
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

/** Rounds the values to the type, which must not be a quant type. */
export function tensorOfValues(dtype: HostType, shape: readonly number[], values: ArrayLike<number>): Tensor {
  const tensor = zeroTensor(dtype, shape);
  writeValues(tensor, 0, values);
  return tensor;
}

/** Decodes `out.length` elements from element `start` on: the way to walk a matrix too large to decode whole. */
export function readValues({ dtype, data }: Tensor, start: number, out: Float64Array): Float64Array {
  if (isQuant(dtype)) {
    decodeBlocks(dtype, data as Uint8Array, byteLength(dtype, start), out);
  } else if (dtype === 'f16') {
    for (let i = 0; i < out.length; i++) out[i] = f16ToNumber(data[start + i]);
  } else if (dtype === 'bf16') {
    for (let i = 0; i < out.length; i++) out[i] = bf16ToNumber(data[start + i]);
  } else {
    out.set(data.subarray(start, start + out.length));
  }
  return out;
}

export function writeValues({ dtype, data }: Tensor, start: number, values: ArrayLike<number>): void {
  if (isQuant(dtype)) throw new Error(`${dtype} blocks cannot be written as single values`);
  if (dtype === 'f16') {
    for (let i = 0; i < values.length; i++) data[start + i] = numberToF16(values[i]);
  } else if (dtype === 'bf16') {
    for (let i = 0; i < values.length; i++) data[start + i] = numberToBf16(values[i]);
  } else {
    data.set(values, start);
  }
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
