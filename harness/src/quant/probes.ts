/** Weights that are small whole multiples of a power of two, in any format, so that their sums are exact. */
import { byteLength, FORMATS, type QuantFormat, rowLength } from '../dtype.ts';
import type { Stream } from '../random.ts';
import { elements, isSwept, oneOf, type Source } from '../sources.ts';
import { bytesOf, type Tensor } from '../tensor.ts';
import { writeField, writeHalf, writeScale } from './fields.ts';
import { RUN } from './layouts.ts';
import { exactCodes } from './scaled-sources.ts';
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

const integerFloats = oneOf([-3, -2, -1, 1, 2, 3]);

/** No float weight is zero, so every term counts. */
export const INTEGER_WEIGHTS: Source = weights(integerFloats, exactCodes(integerFloats, true), (format, stream) => {
  const factors = stream.fork('factors');
  return probeScaler(format, stream, (group) => factors.integer(group, 1, 2));
});

const sparseFloats: Source = (target, stream) => {
  const cols = rowLength(target.shape);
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
 * cover every column. A row of blocks has one live group, and its first two rows take the last and the first.
 */
export const SPARSE_WEIGHTS: Source = weights(sparseFloats, exactCodes(sparseFloats), (format, stream, target) => {
  const groups = (blocksInRow(target) * format.elements) / format.groupSize;
  return probeScaler(format, stream, (group) => {
    const row = Math.floor(group / groups);
    return (group + 1) % groups === row % groups ? 1 : 0;
  });
});

/** Terms of size 1 or 2 against inputs of ±1: a row adds up to 128 at most. */
const FLOATS_SWEPT = 64;
const CODES_SWEPT = 32;

/** Gives every element the smallest level but zero that a code without high bits has. */
function writeSmallCodes(format: QuantFormat, bytes: Uint8Array): void {
  const { runs, levels, highBitsPacked, runsFolded } = format;
  const usable = [...levels.keys()].filter(
    (code) => levels[code] !== 0 && !(highBitsPacked && code >> runs[0].low.width),
  );
  const code = usable.reduce((a, b) => (Math.abs(levels[b]) < Math.abs(levels[a]) ? b : a));
  for (let block = 0; block < bytes.length; block += format.bytes) {
    for (const { low, high } of runs) {
      if (high && highBitsPacked) bytes.fill(0, block + high.byte, block + high.byte + 2);
      const field = { low, high: highBitsPacked ? undefined : high };
      if (runsFolded) bytes.fill(0x11 * code, block + low.byte, block + low.byte + RUN / 2);
      else for (let i = 0; i < RUN; i++) writeField(bytes, block + i, field, code);
    }
  }
}

const sweptFloats: Source = (target, stream) => {
  const cols = rowLength(target.shape);
  const fill = elements((index) =>
    isSwept(index % cols, cols, Math.floor(index / cols), FLOATS_SWEPT) ? stream.integer(index, 1, 2) : 0,
  );
  fill(target, stream);
};

/** As `SPARSE_WEIGHTS`, but no live weight is zero and all are small, so that every column decides an exact sum. */
export const SWEPT_WEIGHTS: Source = weights(sweptFloats, exactCodes(sweptFloats), (format, stream, target) => {
  writeSmallCodes(format, bytesOf(target));
  const groups = (blocksInRow(target) * format.elements) / format.groupSize;
  return probeScaler(format, stream, (group) =>
    Number(isSwept(group % groups, groups, Math.floor(group / groups), CODES_SWEPT / format.groupSize)),
  );
});

function repeatFirstHalves(tensor: Tensor): void {
  const bytes = bytesOf(tensor);
  const { dtype, shape } = tensor;
  const rowBytes = byteLength(dtype, rowLength(shape));
  const half = Math.floor(blocksInRow(tensor) / 2) * FORMATS[dtype].bytes;
  for (let row = 0; row < bytes.length; row += rowBytes) bytes.copyWithin(row + half, row, row + half);
}

/** The second half of each row's blocks repeats the first. */
export function withHalvesAlike(source: Source): Source {
  return (target, stream) => {
    source(target, stream);
    for (const tensor of [target, ...Object.values(target.scales ?? {})]) repeatFirstHalves(tensor);
  };
}
