/**
 * The reference of all that quantizes. Given a kernel's outputs, it takes each of their scales and codes that an honest
 * kernel could have come to, and its own for the rest.
 */
import type { Bounded, EncodableType, Expected, HostType, QUANTIZED_TYPES, Tensor } from '@opdiff/harness/spec';
import { bounded, bytesOf, CODE_RANGES, exact, FORMATS, readScale, roundTo, valuesOf } from '@opdiff/harness/spec';
import type { Leeway, Span } from './leeway.ts';
import type { Tiling } from './tiling.ts';

export type QuantizedType = (typeof QUANTIZED_TYPES)[number];

export function isQuantized(dtype: HostType): dtype is QuantizedType {
  return dtype in QUANTIZERS;
}

export interface Quantizer {
  /** The code of a group's largest element. Where it is negative, the scale takes that element's sign into account. */
  readonly top: number;
  /** The code of an element that is so many steps of its scale. It never falls as they rise. */
  toCode(steps: number): number;
  /** Kernels find a code by adding this and truncating. */
  readonly offset?: number;
  /** For faults: x as the search for each group's largest sees it. */
  seen?(x: Float64Array, tiling: Tiling): Float64Array;
  /** For faults: what a block's elements are divided by, in place of its scale. */
  divisor?(scale: number): number;
}

export function clampedCode(type: EncodableType, code: number): number {
  return Math.min(Math.max(code, CODE_RANGES[type].least), CODE_RANGES[type].most);
}

export const QUANTIZERS: Readonly<Record<QuantizedType, Quantizer>> = {
  fp8_e4m3: { top: 448, toCode: (steps) => roundTo('fp8_e4m3', steps) },
  fp8_e5m2: { top: 57_344, toCode: (steps) => roundTo('fp8_e5m2', steps) },
  q8_0: { top: 127, toCode: (steps) => clampedCode('q8_0', Math.sign(steps) * Math.round(Math.abs(steps))) },
  q4_0: { top: -8, toCode: (steps) => clampedCode('q4_0', Math.round(steps)), offset: 8.5 },
};

export interface Job {
  readonly x: Float64Array;
  readonly tiling: Tiling;
  readonly quantizer: Quantizer;
  readonly leeway: Leeway;
}

/** What a group's elements are divided by, and the size of what a kernel may multiply them by. */
interface Divisor {
  readonly value: number;
  readonly factor: Span;
}

const isWithin = (value: number | undefined, [low, high]: Span): value is number =>
  value !== undefined && value >= low && value <= high;

/** `given` has the kernel's codes. */
function codesOf(
  { x, tiling, quantizer, leeway }: Job,
  divisors: readonly Divisor[],
  given?: Float64Array,
): Float64Array {
  const { toCode, offset } = quantizer;
  return x.map((element, i) => {
    const { value, factor } = divisors[tiling.groupOf(i)];
    const own = value === 0 ? 0 : toCode(element / value);
    if (given === undefined) return own;
    // Either zero will do.
    if (given[i] === own) return given[i];
    const [low, high] = leeway.steps(value < 0 ? -element : element, factor, offset);
    return isWithin(given[i], [toCode(low), toCode(high)]) ? given[i] : own;
  });
}

/** For each group, the first element of the largest size, and the largest size of the other sign. */
function peaksOf({ x, tiling, quantizer }: Job): { peaks: Float64Array; rivals: Float64Array } {
  const seen = quantizer.seen?.(x, tiling) ?? x;
  const [peaks, rivals] = [new Float64Array(tiling.groups), new Float64Array(tiling.groups)];
  for (const [i, value] of seen.entries()) {
    const group = tiling.groupOf(i);
    if (Math.abs(value) > Math.abs(peaks[group]) || Number.isNaN(value)) peaks[group] = value;
  }
  if (quantizer.top > 0) return { peaks, rivals };
  for (const [i, value] of seen.entries()) {
    const group = tiling.groupOf(i);
    if (value * peaks[group] < 0) rivals[group] = Math.max(rivals[group], Math.abs(value));
  }
  return { peaks, rivals };
}

/** ggml's blocks, as the values that they stand for. Codes are found with the scale before it is rounded to f16. */
export function toBlocks(job: Job, type: EncodableType, got?: Tensor): Float64Array {
  const { tiling, quantizer, leeway } = job;
  const { top, divisor } = quantizer;
  const { peaks, rivals } = peaksOf(job);
  const stored = new Float64Array(tiling.groups);
  const given = got && valuesOf(got).slice();
  const { elements, bytes } = FORMATS[type];
  const divisors = Array.from(peaks, (peak, block): Divisor => {
    const theirs = got?.dtype === type ? readScale(FORMATS[type], bytesOf(got), block * bytes) : Number.NaN;
    const largest = leeway.loaded(Math.abs(peak));
    const own = (top > 0 ? Math.abs(peak) : peak) / top;
    const isTied = rivals[block] > 0 && leeway.loaded(rivals[block])[1] >= largest[0];
    const scale = isTied && theirs * own < 0 ? -own : own;
    const span = leeway.scale(largest, Math.abs(top));
    const isRight = theirs * scale >= 0 && isWithin(Math.abs(theirs), leeway.storedAsF16(span));
    stored[block] = isRight ? theirs : roundTo('f16', scale);
    for (let i = block * elements; given && i < (block + 1) * elements; i++) given[i] /= isRight ? theirs : Number.NaN;
    if (divisor === undefined) return { value: scale, factor: leeway.factor(span) };
    return { value: divisor(scale), factor: leeway.factor(leeway.constant(Math.abs(divisor(scale)))) };
  });
  return codesOf(job, divisors, given).map((code, i) => code * stored[tiling.groupOf(i)]);
}

/** FP8 codes under one scale that the kernel is given. */
export function toCodes(job: Job, scale: number, got?: Tensor): Float64Array {
  const divisor = { value: scale, factor: job.leeway.factor(job.leeway.constant(scale)) };
  return codesOf(job, new Array(job.tiling.groups).fill(divisor), got && valuesOf(got));
}

export interface Scaled<Value> {
  readonly codes: Value;
  readonly scales: Value;
}

/** FP8 codes, and for each group the scale of its largest size, or of the floor if that is larger. */
export function toCodesAndScales(job: Job, floor: number, isPower: boolean, got?: Scaled<Tensor>): Scaled<Expected> {
  const { tiling, quantizer, leeway } = job;
  const scales: Bounded = bounded(tiling.groups);
  const given = got && valuesOf(got.scales);
  const [leastFloor, mostFloor] = leeway.constant(floor);
  const divisors = Array.from(peaksOf(job).peaks, (peak, group): Divisor => {
    const [low, high] = leeway.loaded(Math.abs(peak));
    const span = leeway.scale([Math.max(low, leastFloor), Math.max(high, mostFloor)], quantizer.top);
    const [own, theirs] = [Math.max(Math.abs(peak), floor) / quantizer.top, given?.[group]];
    if (isPower) {
      const value = isWithin(theirs, leeway.storedAsPower(span)) ? theirs : roundTo('ue8m0', own);
      scales.value[group] = value;
      return { value, factor: leeway.factor([value, value]) };
    }
    scales.value[group] = own;
    scales.radius[group] = theirs !== undefined && theirs < own ? own - span[0] : span[1] - own;
    return { value: own, factor: leeway.factor(span) };
  });
  const codes = exact(codesOf(job, divisors, got && valuesOf(got.codes)));
  return { codes, scales: isPower ? exact(scales.value) : scales };
}
