/**
 * Where ggml's block formats keep their fields. All twelve decode alike: an element is
 * `scale · groupScale · levels[code] + min · groupMin`, where a format may lack any factor but the scale.
 */
import type { QuantType } from '../dtype.ts';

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

export interface Layout {
  /** The byte of the block's scale: an f16, or for mxfp4 a bare exponent. */
  readonly scale: number;
  /** The byte of the block's f16 minimum. It is added, or subtracted if there are `groupMins`. */
  readonly min?: number;
  /** The elements that share a scale. */
  readonly groupSize: number;
  readonly groupScales?: readonly Field[];
  /** What each stored group scale stands for. */
  readonly groupLevels?: Float64Array;
  readonly groupMins?: readonly Field[];
  readonly runs: readonly Field[];
  /** The high bits of a run lie side by side in two bytes, not one in each byte. */
  readonly highBitsPacked?: boolean;
  /** What each code stands for. */
  readonly levels: Float64Array;
  /** What is subtracted from every code. Kernels may fold it out of their sums. */
  readonly zeroPoint: number;
}

const bits = (byte: number, shift: number, width: number): Bits => ({ byte, shift, width });
const times = <T>(length: number, make: (index: number) => T): T[] => Array.from({ length }, (_, index) => make(index));
const counting = (length: number, from: number): Float64Array => Float64Array.from({ length }, (_, i) => from + i);

function linear(codeBits: number, zeroPoint: number): Pick<Layout, 'levels' | 'zeroPoint'> {
  return { levels: counting(2 ** codeBits, -zeroPoint), zeroPoint };
}

function table(levels: ArrayLike<number>): Pick<Layout, 'levels' | 'zeroPoint'> {
  return { levels: Float64Array.from(levels), zeroPoint: 0 };
}

const SIGNED_BYTES = Float64Array.from(Int8Array.from(counting(256, 0)));
const IQ4_LEVELS = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
const FP4_SIZES = [0, 0.5, 1, 1.5, 2, 3, 4, 6];

/** A block of 32: the low nibbles of 16 bytes, then their high nibbles. */
function nibbles(codes: number, fifthBits?: number): Pick<Layout, 'groupSize' | 'runs' | 'highBitsPacked'> {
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
function plane(start: number, width: number, stretch: number, run: number): Bits {
  const element = RUN * run;
  const layers = 8 / width;
  const layer = Math.floor(element / stretch);
  return bits(start + stretch * Math.floor(layer / layers) + (element % stretch), width * (layer % layers), width);
}

/** q4_k and q5_k: eight six-bit scales and as many minimums, in twelve bytes. */
const SIX_BIT_GROUPS = {
  scale: 0,
  min: 2,
  groupSize: 32,
  groupLevels: counting(64, 0),
  groupScales: times(8, (g) => (g < 4 ? { low: bits(4 + g, 0, 6) } : { low: bits(8 + g, 0, 4), high: bits(g, 6, 2) })),
  groupMins: times(8, (g) =>
    g < 4 ? { low: bits(8 + g, 0, 6) } : { low: bits(8 + g, 4, 4), high: bits(4 + g, 6, 2) },
  ),
};

export const LAYOUTS: Readonly<Record<QuantType, Layout>> = {
  q4_0: { scale: 0, ...nibbles(2), ...linear(4, 8) },
  q4_1: { scale: 0, min: 2, ...nibbles(4), ...linear(4, 0) },
  q5_0: { scale: 0, ...nibbles(6, 2), ...linear(5, 16) },
  q5_1: { scale: 0, min: 2, ...nibbles(8, 4), ...linear(5, 0) },
  q8_0: {
    scale: 0,
    groupSize: 32,
    runs: times(2, (run) => ({ low: bits(2 + RUN * run, 0, 8) })),
    ...table(SIGNED_BYTES),
  },
  iq4_nl: { scale: 0, ...nibbles(2), ...table(IQ4_LEVELS) },
  mxfp4: { scale: 0, ...nibbles(1), ...table([...FP4_SIZES, ...FP4_SIZES.map((size) => -size)]) },
  q2_k: {
    scale: 80,
    min: 82,
    groupSize: 16,
    groupLevels: counting(16, 0),
    groupScales: times(16, (g) => ({ low: bits(g, 0, 4) })),
    groupMins: times(16, (g) => ({ low: bits(g, 4, 4) })),
    runs: times(16, (run) => ({ low: plane(16, 2, 32, run) })),
    ...linear(2, 0),
  },
  q3_k: {
    scale: 108,
    groupSize: 16,
    groupLevels: counting(64, -32),
    groupScales: times(16, (g) => ({
      low: bits(96 + (g % 8), 4 * (g >> 3), 4),
      high: bits(104 + (g % 4), 2 * (g >> 2), 2),
    })),
    runs: times(16, (run) => ({ low: plane(32, 2, 32, run), high: plane(0, 1, 32, run) })),
    ...linear(3, 4),
  },
  q4_k: { ...SIX_BIT_GROUPS, runs: times(16, (run) => ({ low: plane(16, 4, 32, run) })), ...linear(4, 0) },
  q5_k: {
    ...SIX_BIT_GROUPS,
    runs: times(16, (run) => ({ low: plane(48, 4, 32, run), high: plane(16, 1, 32, run) })),
    ...linear(5, 0),
  },
  q6_k: {
    scale: 208,
    groupSize: 16,
    groupLevels: SIGNED_BYTES,
    groupScales: times(16, (g) => ({ low: bits(192 + g, 0, 8) })),
    runs: times(16, (run) => ({ low: plane(0, 4, 64, run), high: plane(128, 2, 32, run) })),
    ...linear(6, 32),
  },
};
