/** Inputs for a quantizer. Each is laid out by the groups that share a scale. */
import type { Source, Stream } from '@opdiff/harness/spec';
import { elements, FORMATS, isEncodable } from '@opdiff/harness/spec';
import { QUANTIZERS, type QuantizedType } from './quantizer.ts';
import type { Tiling } from './tiling.ts';

export type Grouped = (tiling: Tiling, type: QuantizedType) => Source;

/** A group's draws have negative indices, and so differ from its elements'. */
const ofGroup = (group: number, draw: 0 | 1 | 2): number => -1 - 3 * group - draw;
const signOf = (stream: Stream, index: number): number => (stream.bits(index) < 0 ? -1 : 1);

/**
 * Within ±2^k, with a k from `low` to `high` for each group, so that another group's scale shows. One element, at any
 * place, leads by more than any format rounds.
 */
export function unlike(low: number, high: number): Grouped {
  return (tiling) =>
    elements((i, stream) => {
      const [group, { place, length }] = [tiling.groupOf(i), tiling.placeOf(i)];
      const isPeak = place === stream.integer(ofGroup(group, 1), 0, length - 1);
      const value = isPeak
        ? signOf(stream, ofGroup(group, 2)) * stream.uniform(i, 0.5, 1)
        : stream.uniform(i, -0.45, 0.45);
      return value * 2 ** stream.integer(ofGroup(group, 0), low, high);
    });
}

/** Every second group is zero, from the first on. */
export const WITH_ZEROS: Grouped = (tiling) =>
  elements((i, stream) => (tiling.groupOf(i) % 2 === 0 ? 0 : stream.uniform(i, -2, 2)));

const greatestDivisor = (a: number, b: number): number => (b === 0 ? a : greatestDivisor(b, a % b));

/** Steps of this size visit every place once, and the first few lie far apart. */
function strideThrough(length: number): number {
  let stride = Math.round(0.618 * length);
  while (greatestDivisor(stride, length) !== 1) stride++;
  return stride;
}

/**
 * One element of each group is over twice the others: in the first group the one at `start`, where −1 is the last. As
 * many groups as places have it in each place.
 */
export function peaks(start: number): Grouped {
  return (tiling) => {
    const strides = new Map<number, number>();
    return elements((i, stream) => {
      const [group, { place, length }] = [tiling.groupOf(i), tiling.placeOf(i)];
      const stride = strides.get(length) ?? strideThrough(length);
      strides.set(length, stride);
      const isPeak = place === (group * stride + length + start) % length;
      return isPeak ? signOf(stream, ofGroup(group, 0)) * stream.uniform(i, 2, 4) : stream.uniform(i, -0.9, 0.9);
    });
  };
}

/** The sizes of a type's codes, from 0 up to that of a group's largest element. */
function sizesOf(type: QuantizedType): number[] {
  const top = Math.abs(QUANTIZERS[type].top);
  if (isEncodable(type)) return Array.from({ length: top + 1 }, (_, code) => code);
  return Array.from({ length: 128 }, (_, bits) => FORMATS[type].decode(bits)).filter((size) => size <= top);
}

const FRACTIONS = [0, 1 / 4, 15 / 32, 1 / 2, 17 / 32, 3 / 4];

/**
 * Each group's scale is a power of two that no format rounds. Its elements lie on the codes, the subnormal ones too, on
 * the ties between them and to both sides of those. Some match the largest in size, with either sign.
 */
export const AROUND_CODES: Grouped = (tiling, type) => {
  const sizes = sizesOf(type);
  const last = sizes.length - 1;
  return elements((i, stream) => {
    const [group, { place, length }] = [tiling.groupOf(i), tiling.placeOf(i)];
    const isPeak = place === stream.integer(ofGroup(group, 0), 0, length - 1);
    const code = isPeak ? last : stream.integer(3 * i, 0, last);
    const gap = code === last ? 0 : sizes[code + 1] - sizes[code];
    const steps = sizes[code] + gap * stream.pick(3 * i + 1, FRACTIONS);
    return signOf(stream, 3 * i + 2) * steps * 2 ** stream.integer(ofGroup(group, 1), -3, 0);
  });
};
