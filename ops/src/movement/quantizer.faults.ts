/** Mistakes of any quantizer, each as a change to the right one. */
import type { FaultClass, Fp8Type, Tensor } from '@opdiff/harness/spec';
import { FORMATS, isEncodable, roundTo, ulp } from '@opdiff/harness/spec';
import { gathered } from '../fault-tools.ts';
import { clampedCode, QUANTIZERS, type QuantizedType, type Quantizer } from './quantizer.ts';
import type { Tiling } from './tiling.ts';

export interface QuantizerFault {
  readonly name: string;
  readonly class: FaultClass;
  readonly looksLike: string;
  /** Nothing for a type that cannot have the fault. */
  change(type: QuantizedType): Partial<Quantizer> | undefined;
}

/** Codes by another rounding of the steps, or for FP8 of the significand. */
function roundedBy(toWhole: (value: number) => number): QuantizerFault['change'] {
  return (type) => ({
    offset: undefined,
    toCode: isEncodable(type)
      ? (steps) => clampedCode(type, toWhole(steps))
      : (steps) => roundTo(type, toWhole(steps / ulp(type, steps)) * ulp(type, steps)),
  });
}

function inFp8(toCode: (steps: number, type: Fp8Type) => number): QuantizerFault['change'] {
  return (type) => (isEncodable(type) ? undefined : { toCode: (steps) => toCode(steps, type) });
}

/** Halfway from the largest code to the next, were there one. */
const overflowOf = (type: Fp8Type): number => FORMATS[type].largest + ulp(type, FORMATS[type].largest) / 2;

/** In turning steps into codes. */
export const CODE_FAULTS: readonly QuantizerFault[] = [
  {
    name: 'codes-floored',
    class: 'formula',
    looksLike: 'each code is rounded down, not to nearest',
    change: roundedBy(Math.floor),
  },
  {
    name: 'codes-truncated',
    class: 'formula',
    looksLike: 'each code is rounded toward zero, not to nearest',
    change: roundedBy(Math.trunc),
  },
  {
    name: 'nibble-unclamped',
    class: 'formula',
    looksLike: "q4_0's code 16 is not clamped to 15, and wraps to 0",
    change: (type) => (type === 'q4_0' ? { toCode: (steps) => (steps < 7.5 ? Math.round(steps) : -8) } : undefined),
  },
  {
    name: 'fnuz-bias',
    class: 'formula',
    looksLike: "the exponent has the bias of FP8's fnuz kind, so each code reads as twice its value",
    change: inFp8((steps, type) => roundTo(type, 2 * steps)),
  },
  {
    name: 'subnormal-codes-flushed',
    class: 'formula',
    looksLike: 'FP8 codes below the smallest normal one become zero',
    change: inFp8((steps, type) => (Math.abs(steps) < FORMATS[type].smallestNormal ? 0 : roundTo(type, steps))),
  },
];

/** Only a scale that is given can leave an element out of range. */
export const SATURATION_FAULTS: readonly QuantizerFault[] = [
  {
    name: 'not-saturated',
    class: 'f16 overflow',
    looksLike: 'there is no clamp: what is past the largest FP8 code becomes NaN or infinite',
    change: inFp8((steps, type) => {
      if (Math.abs(steps) <= overflowOf(type)) return roundTo(type, steps);
      return type === 'fp8_e4m3' ? Number.NaN : steps * Infinity;
    }),
  },
  {
    name: 'clamped-at-240',
    class: 'formula',
    looksLike: 'e4m3 is clamped to 240, the largest of its fnuz kind, and not to 448',
    change: (type) =>
      type === 'fp8_e4m3' ? { toCode: (steps) => roundTo(type, Math.min(Math.max(steps, -240), 240)) } : undefined,
  },
];

function withTop(wanted: QuantizedType, top: number): QuantizerFault['change'] {
  return (type) => (type === wanted ? { top } : undefined);
}

function seeing(valueAt: (x: Float64Array, index: number, tiling: Tiling) => number): QuantizerFault['change'] {
  return () => ({ seen: (x, tiling) => x.map((_, i) => valueAt(x, i, tiling)) });
}

export function missing(isMissed: (place: number, length: number) => boolean): QuantizerFault['change'] {
  return seeing((x, i, tiling) => {
    const { place, length } = tiling.placeOf(i);
    return isMissed(place, length) ? 0 : x[i];
  });
}

/** Each group's elements are replaced by the largest of the group before. */
function ofGroupBefore(x: Float64Array, tiling: Tiling): Float64Array {
  const peaks = new Float64Array(tiling.groups);
  for (const [i, value] of x.entries()) {
    if (Math.abs(value) > Math.abs(peaks[tiling.groupOf(i)])) peaks[tiling.groupOf(i)] = value;
  }
  return x.map((_, i) => peaks[Math.max(tiling.groupOf(i) - 1, 0)]);
}

/** In finding a group's scale. */
export const SCALE_FAULTS: readonly QuantizerFault[] = [
  {
    name: 'divided-by-128',
    class: 'formula',
    looksLike: "q8_0's scale is the largest size over 128, not over 127",
    change: withTop('q8_0', 128),
  },
  {
    name: 'divided-by-7',
    class: 'formula',
    looksLike: "q4_0's scale is the largest size over 7, not the largest element over −8",
    change: withTop('q4_0', 7),
  },
  {
    name: 'largest-unsigned',
    class: 'formula',
    looksLike: "q4_0's scale is the largest size over −8, without that element's sign",
    change: (type) => (type === 'q4_0' ? { seen: (x) => x.map(Math.abs) } : undefined),
  },
  {
    name: 'largest-without-abs',
    class: 'formula',
    looksLike: 'the scale is that of the largest positive element',
    change: seeing((x, i) => Math.max(x[i], 0)),
  },
  {
    name: 'largest-misses-last',
    class: 'tails',
    looksLike: "the search for the largest size leaves out a group's last element",
    change: missing((place, length) => place === length - 1),
  },
  {
    name: 'largest-of-half',
    class: 'races',
    looksLike: 'the largest size is that of 16 lanes in every 32, as when a reduction is one step short',
    change: missing((place) => place % 32 >= 16),
  },
  {
    name: 'neighbours-scale',
    class: 'index arithmetic',
    looksLike: 'each group takes the scale of the one before',
    change: () => ({ seen: ofGroupBefore }),
  },
  {
    name: 'codes-from-rounded-scale',
    class: 'precision',
    looksLike: "a block's codes are found with its scale after that is rounded to f16, and ggml's before",
    change: (type) => (isEncodable(type) ? { divisor: (scale) => roundTo('f16', scale) } : undefined),
  },
];

export function quantizerWith(change: QuantizerFault['change'], type: QuantizedType): Quantizer | undefined {
  const changed = change(type);
  return changed && { ...QUANTIZERS[type], ...changed };
}

export function withinBlocks(x: Tensor, sourceOf: (place: number) => number): Tensor {
  return gathered(x, (i) => i - (i % 32) + sourceOf(i % 32));
}

/** q4_0's byte j holds elements j and j + 16. `sourceOf` gives the place in a block whose code is put in this one. */
export const NIBBLE_FAULTS = [
  {
    name: 'nibbles-adjacent',
    class: 'quant decoding',
    looksLike: "q4_0's byte j holds elements 2j and 2j + 1, not j and j + 16",
    sourceOf: (place: number): number => 2 * (place % 16) + (place >> 4),
  },
  {
    name: 'nibbles-swapped',
    class: 'quant decoding',
    looksLike: "q4_0's byte j holds element j in its high nibble, not in its low one",
    sourceOf: (place: number): number => place ^ 16,
  },
] as const;
