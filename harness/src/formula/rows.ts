import { elementCount } from '../dtype.ts';
import type { Expected } from '../expected.ts';
import { cached } from '../helpers.ts';
import { readValues, type Tensor } from '../tensor.ts';
import { type Layout, startsOf } from './step.ts';

/** A step's elements as rows along its last axis, without copying them. */
export interface Rows {
  readonly value: Float64Array;
  /** Absent for stored numbers, and where only values are asked for. */
  readonly radius?: Float64Array;
  readonly starts: Int32Array;
  readonly length: number;
  readonly stride: number;
}

export function rowsOf({ value, radius }: Expected, shape: readonly number[], layout: Layout): Rows {
  return {
    value,
    radius,
    starts: startsOf(shape, layout),
    length: shape.at(-1) ?? 1,
    stride: layout.strides.at(-1) ?? 0,
  };
}

/** Fills `out` from the elements that lie `stride` apart. */
export function readRow(from: Float64Array, start: number, stride: number, out: Float64Array): Float64Array {
  for (let i = 0; i < out.length; i++) out[i] = from[start + i * stride];
  return out;
}

/** One row, which is copied only if its elements lie apart. */
export function rowOf({ value, radius, starts, length, stride }: Rows, row: number): Expected {
  const start = starts[row];
  const read = (from: Float64Array): Float64Array =>
    stride === 1 ? from.subarray(start, start + length) : readRow(from, start, stride, new Float64Array(length));
  return { value: read(value), radius: radius && read(radius) };
}

/**
 * Groups the products of a batch that share a matrix, as queries share keys. Each product has `height` vectors. `visit`
 * gets a group's first product, and the places of all its vectors.
 */
export function forEachMatrix(
  count: number,
  height: number,
  matrixOf: (product: number) => number,
  visit: (product: number, places: number[]) => void,
): void {
  const groups = new Map<number, number[]>();
  for (let product = 0; product < count; product++) {
    const places = cached(groups, matrixOf(product), () => []);
    for (let v = 0; v < height; v++) places.push(product * height + v);
  }
  for (const places of groups.values()) visit(places[0] / height, places);
}

/** The same rows, one after another in new arrays. */
export function packed({ value, radius, starts, length, stride }: Rows): Expected {
  const pack = (from: Float64Array): Float64Array => {
    const out = new Float64Array(starts.length * length);
    for (let row = 0, at = 0; row < starts.length; row++) {
      for (let i = 0; i < length; i++) out[at++] = from[starts[row] + i * stride];
    }
    return out;
  };
  return { value: pack(value), radius: radius && pack(radius) };
}

/** Joins dense tensors of these shapes along an axis. */
export function concatenated(parts: readonly Float64Array[], shape: readonly number[], axis: number): Float64Array {
  const out = new Float64Array(elementCount(shape));
  const outer = elementCount(shape.slice(0, axis));
  let offset = 0;
  for (const part of parts) {
    const width = part.length / outer;
    for (let row = 0; row < outer; row++) {
      const at = (row * out.length) / outer + offset;
      for (let i = 0; i < width; i++) out[at + i] = part[row * width + i];
    }
    offset += width;
  }
  return out;
}

/** The slices of a dense tensor at these indices along an axis, with zeros for an index outside it. */
export function selected(
  from: Float64Array,
  shape: readonly number[],
  axis: number,
  indices: Float64Array,
): Float64Array {
  const outer = elementCount(shape.slice(0, axis));
  const width = elementCount(shape.slice(axis + 1));
  const out = new Float64Array(outer * indices.length * width);
  for (let row = 0, at = 0; row < outer; row++) {
    for (let slot = 0; slot < indices.length; slot++, at += width) {
      if (!(indices[slot] >= 0 && indices[slot] < shape[axis])) continue;
      const start = (row * shape[axis] + indices[slot]) * width;
      for (let i = 0; i < width; i++) out[at + i] = from[start + i];
    }
  }
  return out;
}

/** The same along the first axis of an input, whose other slices are never decoded. */
export function decodedRows(tensor: Tensor, indices: Float64Array): Float64Array {
  const width = elementCount(tensor.shape.slice(1));
  const out = new Float64Array(indices.length * width);
  for (const [slot, index] of indices.entries()) {
    if (index >= 0 && index < tensor.shape[0])
      readValues(tensor, index * width, out.subarray(slot * width, (slot + 1) * width));
  }
  return out;
}
