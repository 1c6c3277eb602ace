/** The two sides of a dot product, with what its bound needs to know of each. */
import { byteLength, type HostType, isQuant } from '../dtype.ts';
import type { OperandFormat } from '../precision.ts';
import { decodeBlocks, offsetGroupSize } from '../quant/decode.ts';
import { readValues, type Tensor } from '../tensor.ts';
import { q8Errors } from './q8.ts';
import { isHeldBy, type Rounder, TINY } from './units.ts';

const NONE = new Float64Array(0);
/** A bulk copy takes as long to set up as this many elements take one by one. */
const SHORT_ROW = 64;

class Factors {
  readonly values: Float64Array;
  protected held: boolean | undefined;

  constructor(values: Float64Array) {
    this.values = values;
  }

  /** Whether no element is changed by rounding. One product asks about one format only. */
  isHeldBy(format: OperandFormat): boolean {
    this.held ??= this.values.every((value) => isHeldBy(format, value));
    return this.held;
  }
}

export class WeightRow extends Factors {
  readonly quantized: boolean;
  /** Elements that share an offset; 0 if the format has none. */
  readonly groupSize: number;
  /** A quantized weight is scale·code + offset, and a kernel may sum the two kinds of product apart. */
  readonly offsets: Float64Array;
  /** Of weights that were computed. */
  readonly radii: Float64Array | undefined;
  private knownSize: number | undefined;

  constructor(values: Float64Array, dtype?: HostType, radii?: Float64Array) {
    super(values);
    this.radii = radii;
    this.quantized = dtype !== undefined && isQuant(dtype);
    this.groupSize = dtype === undefined ? 0 : offsetGroupSize(dtype);
    this.offsets = this.groupSize === 0 ? NONE : new Float64Array(values.length / this.groupSize);
  }

  /** Room for any row of the tensor. */
  static of({ shape, dtype }: Tensor): WeightRow {
    return new WeightRow(new Float64Array(shape.at(-1) ?? 1), dtype);
  }

  load(tensor: Tensor, row: number): this {
    const { dtype, data } = tensor;
    const { values } = this;
    const start = row * values.length;
    if (data instanceof Float32Array && values.length < SHORT_ROW) {
      for (let i = 0; i < values.length; i++) values[i] = data[start + i];
    } else if (this.groupSize > 0 && isQuant(dtype)) {
      decodeBlocks(dtype, data as Uint8Array, byteLength(dtype, start), values, this.offsets);
    } else {
      readValues(tensor, start, values);
    }
    this.knownSize = undefined;
    this.held = undefined;
    return this;
  }

  offsetAt(index: number): number {
    return this.groupSize === 0 ? 0 : this.offsets[Math.floor(index / this.groupSize)];
  }

  /** At least |scale·code| + |offset|. */
  sizeAt(index: number): number {
    return Math.abs(this.values[index]) + 2 * Math.abs(this.offsetAt(index));
  }

  /** Σ|w| */
  get size(): number {
    this.knownSize ??= this.values.reduce((total, value) => total + Math.abs(value), 0);
    return this.knownSize;
  }
}

export class InputVector extends Factors {
  /** Σ|x| */
  readonly size: number;
  readonly nonzeros: number;
  readonly hasSubnormals: boolean;
  /** For each group of elements that share a weight offset: Σx, Σ|x| and Σx² + (Σx)². */
  groupSums = NONE;
  groupSizes = NONE;
  groupSquares = NONE;
  /** The most that 8-bit blocks move each element, if the kernel makes them. */
  q8Errors: Float64Array | undefined;

  constructor(values: Float64Array) {
    super(values);
    let size = 0;
    let nonzeros = 0;
    let hasSubnormals = false;
    for (let i = 0; i < values.length; i++) {
      if (values[i] === 0) continue;
      size += Math.abs(values[i]);
      nonzeros++;
      hasSubnormals ||= Math.abs(values[i]) < TINY;
    }
    this.size = size;
    this.nonzeros = nonzeros;
    this.hasSubnormals = hasSubnormals;
  }

  static forMatrix(values: Float64Array, weightType: HostType, rounder: Rounder): InputVector {
    const vector = new InputVector(values);
    const groupSize = offsetGroupSize(weightType);
    if (groupSize > 0) vector.addUpGroups(groupSize);
    if (rounder.operands === 'q8') vector.q8Errors = q8Errors(values, rounder);
    return vector;
  }

  private addUpGroups(groupSize: number): void {
    const groups = this.values.length / groupSize;
    this.groupSums = new Float64Array(groups);
    this.groupSizes = new Float64Array(groups);
    this.groupSquares = new Float64Array(groups);
    for (let group = 0; group < groups; group++) {
      for (let i = group * groupSize; i < (group + 1) * groupSize; i++) {
        this.groupSums[group] += this.values[i];
        this.groupSizes[group] += Math.abs(this.values[i]);
        this.groupSquares[group] += this.values[i] ** 2;
      }
      this.groupSquares[group] += this.groupSums[group] ** 2;
    }
  }
}
