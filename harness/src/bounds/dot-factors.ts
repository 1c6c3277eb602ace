/** The two sides of a dot product, with what its bound needs to know of each. */
import { type HostType, isQuant } from '../dtype.ts';
import type { Arithmetic, OperandFormat } from '../precision.ts';
import { offsetGroupSize } from '../quant/decode.ts';
import { readValues, readWithOffsets, type Tensor } from '../tensor.ts';
import { q8Errors } from './q8.ts';
import { holdsAll } from './units.ts';

const NONE = new Float64Array(0);
/** A bulk copy takes as long to set up as this many elements take one by one. */
const SHORT_ROW = 64;

interface Sizes {
  readonly total: number;
  readonly nonzeros: number;
  /** Of the elements that are not zero. */
  readonly smallest: number;
}

function sizesOf(values: Float64Array): Sizes {
  let total = 0;
  let nonzeros = 0;
  let smallest = Infinity;
  for (let i = 0; i < values.length; i++) {
    const size = Math.abs(values[i]);
    if (size === 0) continue;
    total += size;
    nonzeros++;
    if (size < smallest) smallest = size;
  }
  return { total, nonzeros, smallest };
}

export class Factors {
  readonly values: Float64Array;
  /** Of factors that were computed. */
  readonly radii: Float64Array | undefined;
  /** The places that may lose something to a flush, once a bound has looked for them. */
  flushable: number[] | undefined;
  private small: number[] | undefined;
  private held: boolean | undefined;
  private known: Sizes | undefined;

  constructor(values: Float64Array, radii?: Float64Array) {
    this.values = values;
    this.radii = radii;
  }

  /** Whether no element is changed by rounding. One product asks about one format only. */
  isHeldBy(format: OperandFormat): boolean {
    this.held ??= holdsAll(format, this.values);
    return this.held;
  }

  /** One product asks about one limit only. */
  placesBelow(limit: number): readonly number[] {
    this.small ??= this.placesWhere((i) => Math.abs(this.values[i]) < limit);
    return this.small;
  }

  placesWhere(holds: (index: number) => boolean): number[] {
    const places: number[] = [];
    for (let i = 0; i < this.values.length; i++) if (holds(i)) places.push(i);
    return places;
  }

  get sizes(): Sizes {
    this.known ??= sizesOf(this.values);
    return this.known;
  }

  protected forget(): void {
    this.flushable = undefined;
    this.small = undefined;
    this.held = undefined;
    this.known = undefined;
  }
}

export class WeightRow extends Factors {
  readonly quantized: boolean;
  /** Elements that share an offset; 0 if the format has none. */
  readonly groupSize: number;
  /** A quantized weight is scale·code + offset, and a kernel may sum the two kinds of product apart. */
  readonly offsets: Float64Array;

  constructor(values: Float64Array, dtype?: HostType, radii?: Float64Array) {
    super(values, radii);
    this.quantized = dtype !== undefined && isQuant(dtype);
    this.groupSize = dtype === undefined ? 0 : offsetGroupSize(dtype);
    this.offsets = this.groupSize === 0 ? NONE : new Float64Array(values.length / this.groupSize);
  }

  /** Room for any row of the tensor. */
  static of({ shape, dtype }: Tensor): WeightRow {
    return new WeightRow(new Float64Array(shape.at(-1) ?? 1), dtype);
  }

  load(tensor: Tensor, row: number): this {
    const { data } = tensor;
    const { values } = this;
    const start = row * values.length;
    if (data instanceof Float32Array && values.length < SHORT_ROW) {
      for (let i = 0; i < values.length; i++) values[i] = data[start + i];
    } else if (this.groupSize > 0) {
      readWithOffsets(tensor, start, values, this.offsets);
    } else {
      readValues(tensor, start, values);
    }
    this.forget();
    return this;
  }

  offsetAt(index: number): number {
    return this.groupSize === 0 ? 0 : this.offsets[Math.floor(index / this.groupSize)];
  }

  /** At least |scale·code| + |offset|. */
  sizeAt(index: number): number {
    return Math.abs(this.values[index]) + 2 * Math.abs(this.offsetAt(index));
  }

  /** Each `sizeAt`, but for its sign. */
  withOffsets(): Float64Array {
    return this.groupSize === 0 ? this.values : this.values.map((_, index) => this.sizeAt(index));
  }
}

export class InputVector extends Factors {
  /** For each group of elements that share a weight offset: Σx, Σ|x| and Σx² + (Σx)². */
  groupSums = NONE;
  groupSizes = NONE;
  groupSquares = NONE;
  /** The most that 8-bit blocks move each element, if the kernel makes them. */
  q8Errors: Float64Array | undefined;

  static forMatrix(
    values: Float64Array,
    weightType: HostType,
    arithmetic: Arithmetic,
    radii?: Float64Array,
  ): InputVector {
    const vector = new InputVector(values, radii);
    if (arithmetic.valuesOnly) return vector;
    const groupSize = offsetGroupSize(weightType);
    if (groupSize > 0) vector.addUpGroups(groupSize);
    if (arithmetic.operands === 'q8') vector.q8Errors = q8Errors(values, arithmetic);
    return vector;
  }

  private addUpGroups(groupSize: number): void {
    const groups = this.values.length / groupSize;
    this.groupSums = new Float64Array(groups);
    this.groupSizes = new Float64Array(groups);
    this.groupSquares = new Float64Array(groups);
    for (let group = 0; group < groups; group++) {
      let [sum, size, squares] = [0, 0, 0];
      for (let i = group * groupSize; i < (group + 1) * groupSize; i++) {
        sum += this.values[i];
        size += Math.abs(this.values[i]);
        squares += this.values[i] * this.values[i];
      }
      this.groupSums[group] = sum;
      this.groupSizes[group] = size;
      this.groupSquares[group] = squares + sum * sum;
    }
  }
}
