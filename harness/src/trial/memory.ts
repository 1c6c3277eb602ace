import { VIEW_ALIGNMENT } from '../device.ts';
import { byteLength, elementCount, isQuant, roundUp, rowLength } from '../dtype.ts';
import type { ResolvedOperand } from '../operand.ts';
import type { Params } from '../params.ts';
import { bytesOf, readValues, type Tensor, tensorOfBytes, zeroTensor } from '../tensor.ts';
import { spanOf } from '../view.ts';

/** Holds a stray tile of 256 f32. */
const GUARD_BYTES = 1024;
/** Keeps padded rows aligned for 16-byte vector loads. */
const ROW_PADDING = 8;

/** Where an operand lies in its own buffer. */
export interface Placement extends ResolvedOperand {
  readonly offset: number;
  readonly rowStride?: number;
}

/** An operand with all the bytes of its buffer: guard band, rows and their padding, guard band. */
export interface PlacedOperand extends Placement {
  readonly image: Uint8Array;
}

/** For the operand at this position among a case's. Dense rows have none. */
export function rowStrideOf({ padded, shape }: ResolvedOperand, position: number): number | undefined {
  return padded ? rowLength(shape) + ROW_PADDING * (position + 1) : undefined;
}

/** Offsets and strides differ from one operand to the next, so that using another's shows. */
export function place(operand: ResolvedOperand, position: number, { offsets }: Params): PlacedOperand {
  const offset = offsets === true ? VIEW_ALIGNMENT * (position + 1) : 0;
  const placement = { ...operand, offset, rowStride: rowStrideOf(operand, position) };
  return { ...placement, image: new Uint8Array(offset + roundUp(spanOf(placement), 4) + GUARD_BYTES) };
}

export interface ByteRange {
  readonly start: number;
  readonly end: number;
}

/** The bytes that hold the operand's elements, in order. */
function dataRanges(operand: Placement): ByteRange[] {
  const { dtype, shape, offset, rowStride } = operand;
  if (rowStride === undefined) return [{ start: offset, end: offset + spanOf(operand) }];
  return Array.from({ length: elementCount(shape.slice(0, -1)) }, (_, row) => {
    const start = offset + byteLength(dtype, row * rowStride);
    return { start, end: start + byteLength(dtype, rowLength(shape)) };
  });
}

/** The rest of the buffer: guard bands and row padding. */
export function guardRanges(operand: PlacedOperand): ByteRange[] {
  const data = dataRanges(operand);
  const starts = [0, ...data.map(({ end }) => end)];
  return starts.map((start, index) => ({ start, end: data[index]?.start ?? operand.image.length }));
}

/** The operand as a dense tensor. Unless its rows are padded, it shares the image's bytes. */
export function unpack(operand: Placement, image: Uint8Array): Tensor {
  const ranges = dataRanges(operand);
  if (ranges.length === 1)
    return tensorOfBytes(operand.dtype, operand.shape, image.subarray(ranges[0].start, ranges[0].end));
  const tensor = zeroTensor(operand.dtype, operand.shape);
  const bytes = bytesOf(tensor);
  for (const [row, { start, end }] of ranges.entries()) bytes.set(image.subarray(start, end), row * (end - start));
  return tensor;
}

export function pack(operand: PlacedOperand, tensor: Tensor): void {
  const bytes = bytesOf(tensor);
  if (bytes.buffer === operand.image.buffer) return;
  for (const [row, { start, end }] of dataRanges(operand).entries()) {
    operand.image.set(bytes.subarray(row * (end - start), (row + 1) * (end - start)), start);
  }
}

/** Elements as they lie in memory, counted from the operand's first. Beyond the buffer they read as zero. */
export function readMemory({ dtype, offset, image }: PlacedOperand, start: number, count: number): Float64Array {
  if (isQuant(dtype) && start !== 0) throw new Error('quant blocks are read from their start');
  const first = offset + byteLength(dtype, start);
  const bytes = new Uint8Array(Math.ceil(byteLength(dtype, count)));
  const inside = image.subarray(Math.max(first, 0), Math.max(first + bytes.length, 0));
  if (inside.length > 0) bytes.set(inside, Math.max(-first, 0));
  return readValues(tensorOfBytes(dtype, [count], bytes), 0, new Float64Array(count));
}
