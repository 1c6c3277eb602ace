/**
 * How to say where one of ggml's block formats keeps its fields. All decode alike: an element is
 * `scale · groupScale · levels[code] + min · groupMin`, where a format may lack any factor but the scale.
 */

/** Some bits of one byte of a block. */
export interface Bits {
  readonly byte: number;
  readonly shift: number;
  readonly width: number;
}

/** An integer whose bits may lie in two places. */
export interface Field {
  readonly low: Bits;
  readonly high?: Bits;
}

/** Codes come in runs of this many elements. A run's `Field` is that of its first code, and the rest follow it. */
export const RUN = 16;

export interface BlockLayout {
  /** The byte of the block's scale. */
  readonly scale: number;
  /** The scale is one byte, the exponent of a power of two. Default: it is an f16. */
  readonly scaleIsExponent?: boolean;
  /** The block has no scale. Each group has one instead, an e4m3 without a sign, in the bytes from `scale` on. */
  readonly scalesAreFp8?: boolean;
  /** The byte of the block's f16 minimum. It is added, or subtracted if there are `groupMins`. */
  readonly min?: number;
  /** The elements that share a scale. */
  readonly groupSize: number;
  readonly groupScales?: readonly Field[];
  /** What each stored group scale stands for. */
  readonly groupLevels?: Float64Array;
  readonly groupMins?: readonly Field[];
  readonly runs: readonly Field[];
  /** A run lies in eight bytes: first their low nibbles, and then their high ones. */
  readonly runsFolded?: boolean;
  /** The high bits of a run lie side by side in two bytes, not one in each byte. */
  readonly highBitsPacked?: boolean;
  /** What each code stands for. */
  readonly levels: Float64Array;
  /** What is subtracted from every code. Kernels may fold it out of their sums. */
  readonly zeroPoint: number;
}

export const bits = (byte: number, shift: number, width: number): Bits => ({ byte, shift, width });
export const times = <T>(length: number, make: (index: number) => T): T[] =>
  Array.from({ length }, (_, index) => make(index));
export const counting = (length: number, from: number): Float64Array =>
  Float64Array.from({ length }, (_, i) => from + i);

export function linear(codeBits: number, zeroPoint: number): Pick<BlockLayout, 'levels' | 'zeroPoint'> {
  return { levels: counting(2 ** codeBits, -zeroPoint), zeroPoint };
}

export function table(levels: ArrayLike<number>): Pick<BlockLayout, 'levels' | 'zeroPoint'> {
  return { levels: Float64Array.from(levels), zeroPoint: 0 };
}

export const SIGNED_BYTES = Float64Array.from(Int8Array.from(counting(256, 0)));
export const IQ4_LEVELS = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
export const E2M1_LEVELS = [1, -1].flatMap((sign) => [0, 0.5, 1, 1.5, 2, 3, 4, 6].map((size) => sign * size));

/** A block of 32: the low nibbles of 16 bytes, then their high nibbles. */
export function nibbles(codes: number, fifthBits?: number): Pick<BlockLayout, 'groupSize' | 'runs' | 'highBitsPacked'> {
  const runs = times(2, (run) => ({
    low: bits(codes, 4 * run, 4),
    high: fifthBits === undefined ? undefined : bits(fifthBits + 2 * run, 0, 1),
  }));
  return { groupSize: 32, runs, highBitsPacked: fifthBits !== undefined };
}

/**
 * Where a K-quant keeps `width` bits of a run's codes: a stretch of `stretch` bytes gives its lowest bits to that many
 * elements, its next bits to the next elements, and so on until it is used up.
 */
export function plane(start: number, width: number, stretch: number, run: number): Bits {
  const element = RUN * run;
  const layers = 8 / width;
  const layer = Math.floor(element / stretch);
  return bits(start + stretch * Math.floor(layer / layers) + (element % stretch), width * (layer % layers), width);
}

/** q4_k and q5_k: eight six-bit scales and as many minimums, in twelve bytes. */
export const SIX_BIT_GROUPS = {
  scale: 0,
  min: 2,
  groupSize: 32,
  groupLevels: counting(64, 0),
  groupScales: times(8, (g) => (g < 4 ? { low: bits(4 + g, 0, 6) } : { low: bits(8 + g, 0, 4), high: bits(g, 6, 2) })),
  groupMins: times(8, (g) =>
    g < 4 ? { low: bits(8 + g, 0, 6) } : { low: bits(8 + g, 4, 4), high: bits(4 + g, 6, 2) },
  ),
};
