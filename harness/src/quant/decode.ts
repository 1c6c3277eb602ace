import {
  byteLength,
  FORMATS,
  type HostType,
  isBlockQuant,
  type QuantFormat,
  type QuantType,
  scalesOf,
} from '../dtype.ts';
import { readField, readHalf, readScale, scalesInBlock } from './fields.ts';
import { type Bits, RUN } from './layouts.ts';

/** Blocks are decoded this many elements at a time in the arrays below, which V8 reads much faster than arguments. */
const CHUNK = 4096;
/** No format takes more bytes than q8_0. */
const packedBytes = new Uint8Array(byteLength('q8_0', CHUNK));
const WORKSPACE = Object.freeze({
  packed: packedBytes,
  words: new DataView(packedBytes.buffer),
  /** What each code stands for. */
  levels: new Float64Array(256),
  /** The scale and the minimum of each group. */
  scales: new Float64Array(CHUNK / RUN),
  mins: new Float64Array(CHUNK / RUN),
  decoded: new Float64Array(CHUNK),
});

function readGroups(format: QuantFormat, blocks: number): void {
  const { packed, scales, mins } = WORKSPACE;
  const { bytes: blockBytes, scale, scaleIsExponent, min, groupScales, groupLevels = [], groupMins } = format;
  for (let block = 0, to = 0; block < blocks * blockBytes; block += blockBytes) {
    if (format.scalesAreFp8) {
      for (let group = 0; group < scalesInBlock(format); group++) {
        scales[to] = readScale(format, packed, block + group);
        mins[to++] = 0;
      }
      continue;
    }
    const blockScale = scaleIsExponent ? readScale(format, packed, block) : readHalf(packed, block + scale);
    const blockMin = min === undefined ? 0 : readHalf(packed, block + min);
    if (groupScales === undefined) {
      scales[to] = blockScale;
      mins[to++] = blockMin;
      continue;
    }
    for (let group = 0; group < groupScales.length; group++) {
      scales[to] = blockScale * groupLevels[readField(packed, block, groupScales[group])];
      mins[to++] = groupMins === undefined ? 0 : -blockMin * readField(packed, block, groupMins[group]);
    }
  }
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
function fourHighs(words: DataView, at: number, first: number, { shift, width }: Bits, sideBySide: boolean): number {
  return sideBySide ? fourBits(words, at, first) : (words.getInt32(at + first, true) >> shift) & byteMask(width);
}

/** Stands in for the high bits of a format that has none. */
const NO_BITS: Bits = { byte: 0, shift: 0, width: 0 };

function readCodes(format: QuantFormat, blocks: number): void {
  const { words, levels, scales, mins, decoded } = WORKSPACE;
  const { bytes: blockBytes, runs, groupSize, highBitsPacked = false } = format;
  const fold = format.runsFolded ? RUN / 2 : 0;
  const groupShift = Math.log2(groupSize) | 0;
  for (let block = 0, to = 0; block < blocks * blockBytes; block += blockBytes) {
    for (let run = 0; run < runs.length; run++) {
      const { low, high = NO_BITS } = runs[run];
      const scale = scales[to >> groupShift];
      const min = mins[to >> groupShift];
      const { byte, shift, width } = low;
      const mask = byteMask(width);
      const hasHigh = high !== NO_BITS;
      // Four codes at a time, one in each byte of a word.
      for (let i = 0; i < RUN; i += 4, to += 4) {
        let codes = (words.getInt32(block + byte + i - (i & fold), true) >> (shift + ((i & fold) >> 1))) & mask;
        if (hasHigh) codes |= fourHighs(words, block + high.byte, i, high, highBitsPacked) << width;
        decoded[to] = scale * levels[codes & 0xff] + min;
        decoded[to + 1] = scale * levels[(codes >> 8) & 0xff] + min;
        decoded[to + 2] = scale * levels[(codes >> 16) & 0xff] + min;
        decoded[to + 3] = scale * levels[codes >>> 24] + min;
      }
    }
  }
}

/** How many elements share an offset: a minimum, or a zero point that a kernel may fold out. 0 if there is none. */
export function offsetGroupSize(dtype: HostType): number {
  if (!isBlockQuant(dtype)) return scalesOf(dtype).find(({ apply }) => apply === 'subtract')?.tile[1] ?? 0;
  const { min, zeroPoint, groupSize } = FORMATS[dtype];
  return min !== undefined || zeroPoint !== 0 ? groupSize : 0;
}

/**
 * Decodes `out.length` elements, a whole number of blocks, from the block that starts at byte `start`.
 * `offsets` gets the offset of each of their groups.
 */
export function decodeBlocks(
  dtype: QuantType,
  bytes: Uint8Array,
  start: number,
  out: Float64Array,
  offsets?: Float64Array,
): void {
  if (start + byteLength(dtype, out.length) > bytes.length) throw new RangeError(`too few bytes of ${dtype} blocks`);
  const { packed, levels, scales, mins, decoded } = WORKSPACE;
  const format = FORMATS[dtype];
  const { groupSize, zeroPoint } = format;
  levels.set(format.levels);
  for (let done = 0; done < out.length; done += CHUNK) {
    const count = Math.min(CHUNK, out.length - done);
    const blocks = Math.ceil(count / format.elements);
    const from = start + byteLength(dtype, done);
    packed.set(bytes.subarray(from, from + blocks * format.bytes));
    readGroups(format, blocks);
    readCodes(format, blocks);
    out.set(decoded.subarray(0, count), done);
    if (offsets === undefined) continue;
    const firstGroup = done / groupSize;
    for (let group = 0; group < count / groupSize; group++) {
      offsets[firstGroup + group] = mins[group] - zeroPoint * scales[group];
    }
  }
}
