import { BLOCKS, byteLength, type DType, FORMATS, isQuant } from '../dtype.ts';
import type { Poison } from '../params.ts';
import { type EncodableType, isEncodable } from '../quant/encode.ts';
import { readScale } from '../quant/fields.ts';
import type { Stream } from '../random.ts';
import { elements, type Source } from '../sources.ts';
import { bytesOf, type Tensor, tensorOfBytes, writeValues } from '../tensor.ts';

/** Twice this is still finite in f16, so it stays finite in a kernel that rounds its operands. */
const HUGE = 2 ** 14;
/** No valid index, yet exact in a float texture. */
const WILD_INDEX = 2 ** 22;
/** Clears an exponent bit of every f16 scale, so that random quant blocks decode to finite values. */
const FINITE_BLOCK_MASK = 0x7b;

/** Each element differs, so that a guard band copied over another shows. */
function poisonAt(dtype: DType, poison: Poison, stream: Stream, index: number): number {
  if (dtype === 'i32') return stream.integer(index, WILD_INDEX, 2 * WILD_INDEX);
  if (poison === 'nan') return Number.NaN;
  return dtype === 'fp8_e4m3' ? stream.uniform(index, 224, 448) : stream.uniform(index, HUGE, 2 * HUGE);
}

/** What outputs start with. It is smaller than the poison, so that a result added to it can still be read. */
export function dirt(dtype: DType, poison: Poison): Source {
  if (isQuant(dtype) && !isEncodable(dtype))
    return (target, stream) => fillGuard(bytesOf(target), dtype, poison, stream, 0);
  return elements((index, stream) => {
    if (dtype === 'i32') return -poisonAt(dtype, poison, stream, index);
    return poison === 'nan' ? Number.NaN : stream.uniform(index, 64, 128);
  });
}

export function fillGuard(bytes: Uint8Array, dtype: DType, poison: Poison, stream: Stream, firstByte: number): void {
  if (isQuant(dtype)) {
    for (let i = 0; i < bytes.length; i++)
      bytes[i] = poison === 'nan' ? 0xff : stream.bits(firstByte + i) & FINITE_BLOCK_MASK;
    return;
  }
  const values = new Float64Array(bytes.length / byteLength(dtype, 1));
  for (let i = 0; i < values.length; i++) values[i] = poisonAt(dtype, poison, stream, firstByte + i);
  writeValues(tensorOfBytes(dtype, [values.length], bytes), 0, values);
}

/** A block with an unused element has a NaN for its scale. */
function poisonBlocks(tensor: Tensor, dtype: EncodableType, stream: Stream): void {
  const [format, bytes] = [FORMATS[dtype], bytesOf(tensor)];
  const block = new Float64Array(format.elements);
  for (let at = 0, first = 0; at < bytes.length; at += format.bytes, first += block.length) {
    if (!Number.isNaN(readScale(format, bytes, at))) continue;
    for (let i = 0; i < block.length; i++) block[i] = poisonAt(dtype, 'huge', stream, first + i);
    writeValues(tensor, first, block);
  }
}

/** Sources mark unused elements with NaN, which is already the other poison. */
export function poisonUnused(tensor: Tensor, dtype: DType, poison: Poison, stream: Stream): void {
  const { data } = tensor;
  if (isEncodable(dtype) && poison !== 'nan') poisonBlocks(tensor, dtype, stream);
  if (isQuant(dtype) || (poison === 'nan' && dtype !== 'i32')) return;
  const { encode } = BLOCKS[tensor.dtype];
  if (encode !== undefined) {
    const marker = encode(Number.NaN);
    for (let i = 0; i < data.length; i++) if (data[i] === marker) data[i] = encode(poisonAt(dtype, poison, stream, i));
  } else {
    for (let i = 0; i < data.length; i++) if (Number.isNaN(data[i])) data[i] = poisonAt(dtype, poison, stream, i);
  }
}
