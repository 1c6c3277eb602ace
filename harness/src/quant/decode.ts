import { BLOCKS, type HostType, isQuant, type QuantType } from '../dtype.ts';
import { readField, readHalf, readScale } from './fields.ts';
import { type Bits, LAYOUTS, RUN } from './layouts.ts';

/** The scale and the minimum of each group of the block in hand. No block has more than 16 groups. */
const scales = new Float64Array(16);
const mins = new Float64Array(16);

function readGroups(dtype: QuantType, bytes: Uint8Array, block: number): void {
  const { min, groupScales, groupLevels, groupMins } = LAYOUTS[dtype];
  const blockScale = readScale(dtype, bytes, block);
  const blockMin = min === undefined ? 0 : readHalf(bytes, block + min);
  if (groupScales === undefined || groupLevels === undefined) {
    scales[0] = blockScale;
    mins[0] = blockMin;
    return;
  }
  for (let group = 0; group < groupScales.length; group++) {
    scales[group] = blockScale * groupLevels[readField(bytes, block, groupScales[group])];
    mins[group] = groupMins === undefined ? 0 : -blockMin * readField(bytes, block, groupMins[group]);
  }
}

/** Stands in for the high bits of a format that has none. */
const NO_BITS: Bits = { byte: 0, shift: 0, width: 0 };

/** Decodes `out.length` elements, a whole number of blocks, from the block that starts at byte `start`. */
export function decodeBlocks(dtype: QuantType, bytes: Uint8Array, start: number, out: Float64Array): void {
  const { runs, levels, groupSize, highBitsPacked } = LAYOUTS[dtype];
  const blockBytes = BLOCKS[dtype].bytes;
  const groupShift = groupSize === RUN ? 0 : 1;
  for (let block = start, to = 0; to < out.length; block += blockBytes) {
    readGroups(dtype, bytes, block);
    for (let run = 0; run < runs.length; run++, to += RUN) {
      const { low, high = NO_BITS } = runs[run];
      const scale = scales[run >> groupShift];
      const min = mins[run >> groupShift];
      const { shift, width } = low;
      const from = block + low.byte;
      const mask = (1 << width) - 1;
      const highFrom = block + high.byte;
      const highShift = high.shift;
      const highMask = (1 << high.width) - 1;
      // Three plain loops are much faster than one that branches.
      if (high === NO_BITS) {
        for (let i = 0; i < RUN; i++) out[to + i] = scale * levels[(bytes[from + i] >> shift) & mask] + min;
      } else if (highBitsPacked) {
        const tops = bytes[highFrom] | (bytes[highFrom + 1] << 8);
        for (let i = 0; i < RUN; i++) {
          const code = ((bytes[from + i] >> shift) & mask) | (((tops >> i) & 1) << width);
          out[to + i] = scale * levels[code] + min;
        }
      } else {
        for (let i = 0; i < RUN; i++) {
          const top = (bytes[highFrom + i] >> highShift) & highMask;
          out[to + i] = scale * levels[((bytes[from + i] >> shift) & mask) | (top << width)] + min;
        }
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
  for (let block = start, to = 0; to < out.length; block += blockBytes) {
    readGroups(dtype, bytes, block);
    for (let group = 0; group < groups; group++) out[to++] = mins[group] - zeroPoint * scales[group];
  }
}
