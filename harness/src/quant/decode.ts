import { BLOCKS, type HostType, isQuant, type QuantType } from '../dtype.ts';
import { readField, readHalf, readScale } from './fields.ts';
import { type Bits, LAYOUTS, RUN } from './layouts.ts';

/** The scale and the minimum of each group of the block in hand. No block has more than 16 groups. */
const scales = new Float64Array(16);
const mins = new Float64Array(16);

/** Reads the groups of one block after another. The layout is taken apart once, not for each block. */
function groupReader(dtype: QuantType, bytes: Uint8Array): (block: number) => void {
  const { scale, min, groupScales = [], groupLevels = [], groupMins } = LAYOUTS[dtype];
  return (block) => {
    const blockScale = dtype === 'mxfp4' ? readScale(dtype, bytes, block) : readHalf(bytes, block + scale);
    const blockMin = min === undefined ? 0 : readHalf(bytes, block + min);
    scales[0] = blockScale;
    mins[0] = blockMin;
    for (let group = 0; group < groupScales.length; group++) {
      scales[group] = blockScale * groupLevels[readField(bytes, block, groupScales[group])];
      mins[group] = groupMins === undefined ? 0 : -blockMin * readField(bytes, block, groupMins[group]);
    }
  };
}

const LOW_BIT_OF_EACH_BYTE = 0x01010101;

/** Keeps that many low bits of each byte of a word. */
function byteMask(width: number): number {
  return Math.imul((1 << width) - 1, LOW_BIT_OF_EACH_BYTE);
}

/** Four bits in a row, from bit `first` on, one to each byte: the product lays copies of them 7 bits apart. */
function fourBits(words: DataView, at: number, first: number): number {
  return Math.imul((words.getUint16(at, true) >> first) & 0xf, 0x00204081) & LOW_BIT_OF_EACH_BYTE;
}

/** The high bits of four codes in a row, from code `first` on, each at the bottom of its byte. */
function fourHighs(words: DataView, at: number, first: number, { shift, width }: Bits, packed: boolean): number {
  return packed ? fourBits(words, at, first) : (words.getInt32(at + first, true) >> shift) & byteMask(width);
}

/** Stands in for the high bits of a format that has none. */
const NO_BITS: Bits = { byte: 0, shift: 0, width: 0 };

/** Decodes `out.length` elements, a whole number of blocks, from the block that starts at byte `start`. */
export function decodeBlocks(dtype: QuantType, bytes: Uint8Array, start: number, out: Float64Array): void {
  const { runs, levels, groupSize, highBitsPacked } = LAYOUTS[dtype];
  const readGroups = groupReader(dtype, bytes);
  const blockBytes = BLOCKS[dtype].bytes;
  const groupShift = groupSize === RUN ? 0 : 1;
  const words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  for (let block = start, to = 0; to < out.length; block += blockBytes) {
    readGroups(block);
    for (let run = 0; run < runs.length; run++) {
      const { low, high = NO_BITS } = runs[run];
      const scale = scales[run >> groupShift];
      const min = mins[run >> groupShift];
      const { byte, shift, width } = low;
      const mask = byteMask(width);
      const hasHigh = high !== NO_BITS;
      // Four codes at a time, one in each byte of a word.
      for (let i = 0; i < RUN; i += 4, to += 4) {
        let codes = (words.getInt32(block + byte + i, true) >> shift) & mask;
        if (hasHigh) codes |= fourHighs(words, block + high.byte, i, high, highBitsPacked === true) << width;
        out[to] = scale * levels[codes & 0xff] + min;
        out[to + 1] = scale * levels[(codes >> 8) & 0xff] + min;
        out[to + 2] = scale * levels[(codes >> 16) & 0xff] + min;
        out[to + 3] = scale * levels[codes >>> 24] + min;
      }
    }
  }
}

/** How many elements share an offset: a minimum, or a zero point that a kernel may fold out. 0 if there is none. */
export function offsetGroupSize(dtype: HostType): number {
  if (!isQuant(dtype)) return 0;
  const { min, zeroPoint, groupSize } = LAYOUTS[dtype];
  return min !== undefined || zeroPoint !== 0 ? groupSize : 0;
}

/** The offset of each of `out.length` groups, from the block that starts at byte `start`. */
export function decodeOffsets(dtype: QuantType, bytes: Uint8Array, start: number, out: Float64Array): void {
  const { groupSize, zeroPoint } = LAYOUTS[dtype];
  const { elements, bytes: blockBytes } = BLOCKS[dtype];
  const groups = elements / groupSize;
  const readGroups = groupReader(dtype, bytes);
  for (let block = start, to = 0; to < out.length; block += blockBytes) {
    readGroups(block);
    for (let group = 0; group < groups; group++) out[to++] = mins[group] - zeroPoint * scales[group];
  }
}
