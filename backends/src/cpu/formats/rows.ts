import {
  BLOCKS,
  type DType,
  FORMATS,
  isBlockQuant,
  isByteFloat,
  isNarrow,
  isScaled,
  type QuantType,
} from '@opdiff/harness/dtype';
import type { HostArray } from '../../host/kernel.ts';
import { copy } from '../vectors.ts';
import { BYTE_VALUES } from './bytes.ts';
import { BLOCK_ENCODERS, encodeBytes } from './encoders.ts';
import { narrow, widen } from './half.ts';
import * as kBlocks from './k-blocks.ts';
import { byteReader, codeReader, type RowReader, type ScaleRows, scaledReader } from './scaled.ts';
import * as smallBlocks from './small-blocks.ts';

const DECODERS: Readonly<Record<QuantType, smallBlocks.BlockDecoder>> = { ...smallBlocks, ...kBlocks };

export type RowType = Exclude<DType, 'i32'>;

function blockReader(bytes: Uint8Array, type: QuantType, width: number): RowReader {
  const decode = DECODERS[type];
  const block = BLOCKS[type];
  const blocks = width / block.elements;
  return (row, out, to) => {
    for (let i = 0; i < blocks; i++) decode(bytes, (row * blocks + i) * block.bytes, out, to + i * block.elements);
  };
}

function readerOf(data: HostArray, type: RowType, width: number, stride: number): RowReader {
  if (isBlockQuant(type)) return blockReader(data as Uint8Array, type, width);
  if (isScaled(type)) return codeReader(data as Uint8Array, FORMATS[type], width);
  if (isByteFloat(type)) return byteReader(data as Uint8Array, BYTE_VALUES[type], width, stride);
  if (type === 'f32') return (row, out, to) => copy(data as Float32Array, row * stride, out, to, width);
  return (row, out, to) => widen(type, data as Uint16Array, row * stride, out, to, width);
}

/** A matrix of any stored type, read and written a row at a time as f32. */
export class StoredRows {
  /** Where `load` leaves a row: the matrix itself if that is f32, and otherwise room for one row. */
  readonly values: Float32Array;
  readonly width: number;
  /** Decodes a row into `out`. */
  readonly read: RowReader;
  private readonly data: HostArray;
  private readonly type: RowType;
  private readonly stride: number;

  /** `scales` are those of a scaled format, whose matrices have `height` rows. */
  constructor(
    data: HostArray,
    type: RowType,
    width: number,
    stride: number,
    scales: readonly ScaleRows[] = [],
    height = 1,
  ) {
    this.data = data;
    this.type = type;
    this.width = width;
    this.stride = stride;
    const unscaled = readerOf(data, type, width, stride);
    this.read = scales.reduce((inner, scale) => scaledReader(inner, scale, height, width), unscaled);
    this.values = type === 'f32' ? (data as Float32Array) : new Float32Array(width);
  }

  /** Gives the index in `values` at which the row starts. It stays there until the next load. */
  load(row: number): number {
    if (this.type === 'f32') return row * this.stride;
    this.read(row, this.values, 0);
    return 0;
  }

  write(row: number, source: Float32Array, from: number): void {
    const { type, data, width } = this;
    if (type === 'f32') copy(source, from, data as Float32Array, row * this.stride, width);
    else if (isNarrow(type)) narrow(type, source, from, data as Uint16Array, row * this.stride, width);
    else if (isByteFloat(type)) encodeBytes(type, source, from, data as Uint8Array, row * this.stride, width);
    else this.writeBlocks(row, source, from);
  }

  private writeBlocks(row: number, source: Float32Array, from: number): void {
    const encode = BLOCK_ENCODERS[this.type];
    if (encode === undefined) throw new Error(`${this.type} rows are read-only`);
    const { elements, bytes } = BLOCKS[this.type];
    const blocks = this.width / elements;
    for (let i = 0; i < blocks; i++)
      encode(source, from + i * elements, this.data as Uint8Array, (row * blocks + i) * bytes);
  }
}
