/** Weights that are small whole multiples of a power of two, in any format, so that their sums are exact. */
import type { QuantFormat } from '../dtype.ts';
import type { Stream } from '../random.ts';
import { elements, oneOf, type Source } from '../sources.ts';
import { writeField, writeHalf, writeScale } from './fields.ts';
import { type BlockScaler, blocksInRow, weights } from './sources.ts';

/** Keeps a long row of 8-bit codes inside the range of an f16 output. */
const SCALE = 2 ** -4;
/** With two more at the ends, of size 2 against inputs up to 3, a row adds up to 204: bf16 is exact up to 256. */
const NONZEROS_IN_A_ROW = 32;

/** `factorOf` gives the whole number that scales each group, counted through the tensor. 0 silences the group. */
function probeScaler(format: QuantFormat, stream: Stream, factorOf: (group: number) => number): BlockScaler {
  const { min, groupSize, groupScales, groupLevels, groupMins = [] } = format;
  const groups = format.elements / groupSize;
  return (bytes, block, index) => {
    const factor = groupScales === undefined ? factorOf(index) : 1;
    writeScale(format, bytes, block, factor * stream.pick(2 * index, [SCALE, -SCALE]));
    if (min !== undefined) writeHalf(bytes, block + min, factor * stream.pick(2 * index + 1, [3, -2]) * SCALE);
    // A power of two is never zero, so the codes have to be.
    if (format.scaleIsExponent && factor === 0) bytes.fill(0, block + 1, block + format.bytes);
    if (groupScales === undefined || groupLevels === undefined) return;
    for (let group = 0; group < groups; group++) {
      const groupFactor = factorOf(index * groups + group);
      writeField(bytes, block, groupScales[group], groupLevels.indexOf(groupFactor));
      if (group < groupMins.length) writeField(bytes, block, groupMins[group], groupFactor);
    }
  };
}

/** No float weight is zero, so every term counts. */
export const INTEGER_WEIGHTS: Source = weights(oneOf([-3, -2, -1, 1, 2, 3]), (format, stream) => {
  const factors = stream.fork('factors');
  return probeScaler(format, stream, (group) => factors.integer(group, 1, 2));
});

const sparseFloats: Source = (target, stream) => {
  const cols = target.shape.at(-1) ?? 1;
  const period = Math.ceil(cols / NONZEROS_IN_A_ROW);
  const fill = elements((index) => {
    const col = index % cols;
    const isLive = (col + Math.floor(index / cols)) % period === 0 || col === 0 || col === cols - 1;
    return isLive ? stream.pick(index, [-2, -1, 1, 2]) : 0;
  });
  fill(target, stream);
};

/**
 * Rows with few nonzeros, which a narrow accumulator sums exactly. They move on from row to row, so that cols / 32 rows
 * cover every column. A quantized row has one live group, and its first two rows take the last and the first.
 */
export const SPARSE_WEIGHTS: Source = weights(sparseFloats, (format, stream, target) => {
  const groups = (blocksInRow(target) * format.elements) / format.groupSize;
  return probeScaler(format, stream, (group) => {
    const row = Math.floor(group / groups);
    return (group + 1) % groups === row % groups ? 1 : 0;
  });
});
