/** Weights in any format. Quantized ones are made directly as blocks: random codes under chosen scales. */
import { FORMATS, isBlockQuant, isScaled, type QuantFormat } from '../dtype.ts';
import type { Stream } from '../random.ts';
import { type Source, uniform } from '../sources.ts';
import { bytesOf, type Tensor } from '../tensor.ts';
import { fillRandomBytes, scalesInBlock, writeField, writeHalf, writeScale } from './fields.ts';
import { RANDOM_CODES, seededCodes } from './scaled-sources.ts';

/**
 * Sets the scales of one block of random bits, which starts at byte `block` and is the `index`th of its tensor. Where
 * `scalesInBlock` is above 1, each group counts as a block.
 */
export type BlockScaler = (bytes: Uint8Array, block: number, index: number) => void;

/** `plain` for float weights, and `coded` for scaled ones; for ggml's, random bits that a scaler then makes into valid blocks. */
export function weights(
  plain: Source,
  coded: Source,
  scalerFor: (format: QuantFormat, stream: Stream, target: Tensor) => BlockScaler,
): Source {
  return (target, stream) => {
    if (!isBlockQuant(target.dtype)) return (isScaled(target.dtype) ? coded : plain)(target, stream);
    const bytes = bytesOf(target);
    const format = FORMATS[target.dtype];
    const scales = scalesInBlock(format);
    fillRandomBytes(bytes, stream);
    const scaleBlock = scalerFor(format, stream.fork('scales'), target);
    for (let block = 0, index = 0; block < bytes.length; block += format.bytes) {
      for (let scale = 0; scale < scales; scale++) scaleBlock(bytes, block + scale, index++);
    }
  };
}

function mean(values: Float64Array): number {
  return values.reduce((total, value) => total + value, 0) / values.length;
}

function rootMeanSquare(values: Float64Array, centre = 0): number {
  return Math.sqrt(mean(values.map((value) => (value - centre) * (value - centre))));
}

/** As a quantizer leaves a format with a minimum: positive scales, and minimums that centre each group on zero. */
function centredScaler(format: QuantFormat, min: number, deviation: number, stream: Stream): BlockScaler {
  const { levels, groupLevels = Float64Array.of(1), groupScales = [], groupMins = [] } = format;
  const centre = mean(levels);
  const half = groupLevels.length >> 1;
  const typical = deviation / (rootMeanSquare(levels, centre) * rootMeanSquare(groupLevels.subarray(half)));
  const minPerScale = groupMins.length > 0 ? centre : -centre;
  const groupStream = stream.fork('groups');
  return (bytes, block, index) => {
    const scale = typical * stream.uniform(index, 0.75, 1.25);
    writeScale(format, bytes, block, scale);
    writeHalf(bytes, block + min, minPerScale * scale);
    for (let group = 0; group < groupScales.length; group++) {
      const level = half + (groupStream.bits(index * groupScales.length + group) & (half - 1));
      writeField(bytes, block, groupScales[group], level);
      writeField(bytes, block, groupMins[group], level);
    }
  };
}

/** Scales of either sign, which cancel the small mean that the levels have. */
function symmetricScaler(format: QuantFormat, deviation: number, stream: Stream): BlockScaler {
  const { levels, groupLevels = Float64Array.of(1) } = format;
  // An exponent rounds a scale down to a power of two, which costs √2 on average.
  const typical =
    (deviation * (format.scaleIsExponent ? Math.SQRT2 : 1)) / (rootMeanSquare(levels) * rootMeanSquare(groupLevels));
  return (bytes, block, index) => {
    const sign = stream.bits(index) & 1 ? -1 : 1;
    writeScale(format, bytes, block, sign * typical * stream.uniform(index, 0.65, 1.3));
  };
}

/** Four at a time, which lets their conversions to float overlap. */
function fillScaled(data: Float32Array, stream: Stream, step: number): void {
  const whole = data.length - (data.length % 4);
  for (let i = 0; i < whole; i += 4) {
    data[i] = step * stream.bits(i);
    data[i + 1] = step * stream.bits(i + 1);
    data[i + 2] = step * stream.bits(i + 2);
    data[i + 3] = step * stream.bits(i + 3);
  }
  for (let i = whole; i < data.length; i++) data[i] = step * stream.bits(i);
}

/** Uniform in ±limit. An f32 matrix is filled in place, because drawing it is most of what a large case costs. */
function centredFloats(limit: number): Source {
  const narrow = uniform(-limit, limit);
  return (target, stream) => {
    const { data } = target;
    if (!(data instanceof Float32Array)) return narrow(target, stream);
    fillScaled(data, stream, limit * 2 ** -31);
  };
}

/** Zero-mean weights of about this standard deviation, in any weight type. */
export function seededWeights(deviation: number): Source {
  const source = weights(centredFloats(deviation * Math.sqrt(3)), seededCodes(deviation), (format, stream) => {
    const { min } = format;
    return min === undefined
      ? symmetricScaler(format, deviation, stream)
      : centredScaler(format, min, deviation, stream);
  });
  return Object.assign(source, { usesAll: true });
}

/** The largest element that a block can hold, if its scale is 1 and it has no minimum. */
function largestLevel(format: QuantFormat): number {
  const { levels, groupLevels = [1] } = format;
  return Math.max(...levels.map(Math.abs)) * Math.max(...groupLevels.map(Math.abs));
}

export function blocksInRow({ dtype, shape }: Tensor): number {
  return (shape.at(-1) ?? 1) / FORMATS[dtype].elements;
}

/**
 * Blocks in which every bit counts. Scales and minimums have either sign and any significand; their exponents span
 * four octaves and keep the elements within ±8. In every third row they are subnormal.
 */
export const RANDOM_BLOCKS: Source = weights(uniform(-1, 1), RANDOM_CODES, (format, stream, target) => {
  const { min, levels } = format;
  const topScale = 4 / largestLevel(format);
  const topSubnormal = 0.99 * FORMATS[format.scalesAreFp8 ? 'fp8_e4m3' : 'f16'].smallestNormal;
  const rowLength = blocksInRow(target) * scalesInBlock(format);
  const drawBelow = (top: number, index: number): number => {
    const sign = stream.bits(3 * index) < 0 ? -1 : 1;
    return (sign * top * stream.uniform(3 * index + 1, 0.5, 1)) / (1 << stream.integer(3 * index + 2, 0, 3));
  };
  return (bytes, block, index) => {
    const isSubnormal = Math.floor(index / rowLength) % 3 === 2;
    writeScale(format, bytes, block, drawBelow(isSubnormal ? topSubnormal : topScale, 2 * index));
    if (min === undefined) return;
    writeHalf(
      bytes,
      block + min,
      drawBelow(isSubnormal ? topSubnormal : (topScale * levels.length) / 2, 2 * index + 1),
    );
  };
});
