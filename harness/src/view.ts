import type { View } from './device.ts';
import { byteLength, elementCount } from './dtype.ts';
import { denseStrides } from './tensor.ts';

type ViewLayout = Pick<View, 'dtype' | 'shape' | 'rowStride'>;

/** The step of each axis, in elements. */
export function stridesOf({ shape, rowStride }: ViewLayout): number[] {
  return denseStrides(rowStride === undefined ? shape : [...shape.slice(0, -1), rowStride]);
}

/** The bytes from a view's first element to the end of its last row, padding included. */
export function spanOf({ dtype, shape, rowStride }: ViewLayout): number {
  const elements = rowStride === undefined ? elementCount(shape) : elementCount(shape.slice(0, -1)) * rowStride;
  return byteLength(dtype, elements);
}
