import { elements, type FormulaFamily, type Source, type Stream, uniform } from '@opdiff/harness/spec';
import { TILE } from './softmax.faults.ts';
import type { Softmax } from './softmax.ts';

type SoftmaxFamily = FormulaFamily<Softmax>;
/** An element from noise in ±4 and from where it is. */
type ValueAt = (noise: number, col: number, cols: number, row: number) => number;

function placed(cols: number, valueAt: ValueAt): Source {
  return elements((index: number, stream: Stream) =>
    valueAt(stream.uniform(index, -4, 4), index % cols, cols, Math.floor(index / cols)),
  );
}

interface Extras {
  /** Where the largest elements of x lie. The sinks lie near them, and so take a share of the weight. */
  readonly level?: number;
  /** Default: a bias in ±2 that hides nothing. */
  readonly maskAt?: ValueAt;
}

const bias: ValueAt = (noise) => noise / 2;

function family(about: string, x: (cols: number) => Source, { level = 0, maskAt = bias }: Extras = {}): SoftmaxFamily {
  return {
    about,
    draw: ({ cols, scale }) => ({
      x: x(cols),
      mask: placed(cols, maskAt),
      sinks: uniform(scale * level, scale * level + 8),
    }),
  };
}

function byColumn(about: string, valueAt: ValueAt, extras?: Extras): SoftmaxFamily {
  return family(about, (cols) => placed(cols, valueAt), extras);
}

/** One element leads by more than any rounding, so a 16-bit kernel's result is sharp too. */
function maskedBelow(level: number): SoftmaxFamily {
  const about = `elements of ${level}, and half that in the first column; every third is masked`;
  return byColumn(about, (_, col) => (col % 3 === 1 ? -Infinity : col === 0 ? level / 2 : level), { level });
}

function ofMask(about: string, valueAt: ValueAt, maskAt: ValueAt): SoftmaxFamily {
  return { ...byColumn(about, valueAt, { maskAt }), suits: ({ has_mask }) => has_mask };
}

export const SOFTMAX_FAMILIES: Record<string, SoftmaxFamily> = {
  uniform: family('elements in ±4; a mask in ±2 that hides a quarter of them', () => uniform(-4, 4), {
    maskAt: (noise) => (noise < -2 ? -Infinity : noise / 2),
  }),
  spread: family('elements in ±100, so most weights are zero', () => uniform(-100, 100), { level: 90 }),
  high: family('elements near 1,000, whose exponentials overflow', () => uniform(996, 1004), { level: 1000 }),
  low: family('elements near −1,000, whose exponentials are zero', () => uniform(-1004, -996), { level: -1000 }),
  very_negative: {
    ...byColumn(
      'elements near −60,000, below a finite mask; every third is masked',
      (noise, col) => (col % 3 === 1 ? -Infinity : noise - 60_000),
      { level: -60_000 },
    ),
    // Beyond this, f32 keeps too little of the scaled scores' differences.
    suits: ({ scale }) => scale <= 4,
  },
  masked_below: maskedBelow(-(2 ** 15)),
  masked_far_below: { ...maskedBelow(-(2 ** 40)), pastF16: true },
  flat: byColumn('all elements are equal', () => 3),
  rising: byColumn(
    'elements rise, so the running maximum keeps moving',
    (noise, col, cols) => (24 * col) / cols + noise / 4,
    { level: 20 },
  ),
  dominant_last: byColumn('the last element takes all the mass', (noise, col, cols) =>
    col === cols - 1 ? 0 : noise - 128,
  ),
  causal: byColumn('row r is masked after column r', (noise, col, _, row) => (col <= row ? noise : -Infinity)),
  masked_start: byColumn('all is masked but the last eighth of a row, or its last 64 elements', (noise, col, cols) =>
    col < cols - Math.min(64, Math.ceil(cols / 8)) ? -Infinity : noise,
  ),
  hidden_rows: ofMask(
    `the mask hides every second row wholly, and the first ${2 * TILE} elements of the others, short of their last`,
    (noise) => noise,
    (noise, col, cols, row) => (row % 2 === 1 || col < Math.min(2 * TILE, cols - 1) ? -Infinity : noise / 2),
  ),
  hidden_peaks: ofMask(
    'the mask hides every second element, and those are 2¹⁵',
    (noise, col) => (col % 2 === 1 ? 2 ** 15 : noise),
    (noise, col) => (col % 2 === 1 ? -Infinity : noise / 2),
  ),
  low_mask: ofMask(
    'the mask is −2¹⁴ in the first column and −2¹⁵ elsewhere, which hides nothing',
    (noise) => noise,
    (_, col) => (col === 0 ? -(2 ** 14) : -(2 ** 15)),
  ),
  exact_sinks: {
    about: 'the first element of a row is 0 and the others weigh nothing; sinks are powers of two from 1 to 8',
    suits: ({ has_sinks }) => has_sinks,
    draw: ({ cols }) => ({
      x: placed(cols, (_, col) => (col === 0 ? 0 : -1024)),
      mask: placed(cols, () => 0),
      sinks: elements((row) => 2 ** (row % 4)),
    }),
  },
};
