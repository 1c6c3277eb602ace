import type {
  FormulaCase,
  FormulaFamily,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
} from '@opdiff/harness/spec';
import { CONVENTIONS, constant, elements, FormulaSpec, real, size, tampered, uniform } from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { ROWS_PAST_DISPATCH_LIMIT } from '../fault-tools.ts';
import { FINITE_FLOOR, MAXIMUM_MISTAKES, runningMaxima, TILE } from './softmax.faults.ts';

export class Softmax extends FormulaSpec {
  readonly name = 'softmax';
  readonly params = {
    rows: size('rows', { default: 3, drawUpTo: 20, typical: [1] }),
    cols: size('elements of a row', { default: 65, drawUpTo: 1100, typical: [128, 256, 1024], largest: 262_144 }),
    scale: real('multiplies x, in which −∞ masks an element', {
      default: 1,
      draws: [0.125, 0.7, 2.5],
      range: 'positive',
    }),
    act_type: CONVENTIONS.act_type,
    in_place: CONVENTIONS.in_place,
    strided: CONVENTIONS.strided,
  };
  readonly inputs = { x: ['rows', 'cols'] };

  compute({ x }: FormulaInputs<Softmax>, { scale }: FormulaParams<Softmax>): FormulaTensor {
    return x.mul(scale).softmax(-1);
  }

  override readonly derives = ['probes', 'faults', 'variants'] as const;
  override readonly workload = { shapes: [{ rows: PROMPT, cols: 1024 }] };

  override readonly families: Record<string, FormulaFamily<Softmax>> = {
    uniform: { about: 'elements in ±4', draw: () => ({ x: uniform(-4, 4) }) },
    spread: { about: 'elements in ±100, so most weights are zero', draw: () => ({ x: uniform(-100, 100) }) },
    high: { about: 'elements near 1,000, whose exponentials overflow', draw: () => ({ x: uniform(996, 1004) }) },
    low: { about: 'elements near −1,000, whose exponentials are zero', draw: () => ({ x: uniform(-1004, -996) }) },
    very_negative: {
      ...byColumn('elements near −60,000, below a finite mask; every third is masked', (noise, col) =>
        col % 3 === 1 ? -Infinity : noise - 60_000,
      ),
      // Beyond this, f32 keeps too little of the scaled scores' differences.
      suits: ({ scale }) => scale <= 4,
    },
    masked_below: maskedBelow(-(2 ** 15)),
    masked_far_below: { ...maskedBelow(-(2 ** 40)), pastF16: true },
    flat: { about: 'all elements are equal', draw: () => ({ x: constant(3) }) },
    rising: byColumn(
      'elements rise, so the running maximum keeps moving',
      (noise, col, cols) => (24 * col) / cols + noise / 4,
    ),
    dominant_last: byColumn('the last element takes all the mass', (noise, col, cols) =>
      col === cols - 1 ? 0 : noise - 128,
    ),
    causal: byColumn('row r is masked after column r', (noise, col, _, row) => (col <= row ? noise : -Infinity)),
    masked_start: byColumn('all is masked but the last eighth of a row, or its last 64 elements', (noise, col, cols) =>
      col < cols - Math.min(64, Math.ceil(cols / 8)) ? -Infinity : noise,
    ),
  };

  override readonly cases: FormulaCase<Softmax>[] = [
    { why: 'one element', rows: 1, cols: 1 },
    ...each({
      why: 'columns around a tile',
      rows: 2,
      cols: [2, 3, 6, 7, 31, 32, 33, 63, 64, 255, 256, 257, 1023, 1024, 1040],
    }),
    ...each({ why: 'rows past a tile', rows: [9, 65], cols: 8 }),
    { why: 'a scale of its own', cols: 5, scale: 0.125 },
    { why: 'the maximum must be scaled too', scale: 2.5, input: 'high' },
    { why: 'most exponentials underflow', cols: 300, input: 'spread' },
    { why: 'exponentials overflow unless the maximum is taken off', cols: 5, input: 'high' },
    { why: 'the maximum must not start at zero', cols: 5, input: 'low' },
    { why: 'masks and the first maximum must be below every score', cols: 33, input: 'very_negative' },
    { why: 'scaled scores below the lowest f16', cols: 33, scale: 2, input: 'very_negative' },
    ...[{ input: 'masked_below' }, { input: 'masked_below', scale: 8 }, { input: 'masked_far_below' }].map((row) => ({
      why: 'a finite mask would outweigh every score',
      cols: 33,
      ...row,
    })),
    { why: 'a sum of equal terms, past where f16 stops counting', rows: 1, cols: 4100, input: 'flat' },
    { why: 'the maximum rises from tile to tile', cols: 600, input: 'rising' },
    { why: 'the dominant element comes last', cols: 1025, input: 'dominant_last' },
    { why: 'a causal mask', rows: 9, cols: 40, input: 'causal' },
    { why: 'whole tiles are masked first', cols: 300, input: 'masked_start' },
    { why: 'a long row whose few open elements show subtle faults', rows: 1, cols: 8200, input: 'masked_start' },
    { why: 'more than 8,192 columns', rows: 1, cols: 8200 },
    { why: 'more than 65,535 rows', rows: 65_537, cols: 2 },
    { why: 'the vocabulary of Qwen3.5', level: 'full', rows: 2, cols: 248_320 },
    { why: 'that vocabulary, mostly masked', level: 'full', rows: 2, cols: 248_320, input: 'masked_start' },
    { why: 'the scores of a prompt', level: 'full', rows: 1025, cols: 1025, scale: 0.125, input: 'causal' },
  ];

  override readonly faults: FormulaFault<Softmax>[] = [
    ROWS_PAST_DISPATCH_LIMIT,
    ...MAXIMUM_MISTAKES.map(
      ({ tamper, ...about }): FormulaFault<Softmax> => ({
        ...about,
        compute: ({ x }, { scale }) => tampered(x.mul(scale), tamper).softmax(-1),
      }),
    ),
    {
      name: 'masked-first-tile',
      class: 'softmax',
      looksLike: 'a first tile that is wholly masked gives −∞ minus −∞',
      compute: ({ x }, { scale }) =>
        tampered(
          x.mul(scale),
          (row) => row.subarray(0, TILE).every((score) => score === -Infinity) && row.fill(Number.NaN),
        ).softmax(-1),
    },
    {
      name: 'finite-mask',
      class: 'softmax',
      looksLike: 'a masked element gets a finite score',
      compute: ({ x }, { scale }) => x.mul(scale).where(x.gt(-Infinity), FINITE_FLOOR).softmax(-1),
    },
    {
      name: 'no-rescale',
      class: 'softmax',
      looksLike: 'an online softmax does not rescale its sum when the maximum rises',
      compute: (inputs, params) =>
        tampered(this.compute(inputs, params), (weights) => {
          const maxima = runningMaxima(weights);
          const total = weights.reduce((sum, weight, index) => sum + (weight > 0 ? weight / maxima[index] : 0), 0);
          weights.set(weights.map((weight) => weight / (total * maxima[weights.length - 1])));
        }),
    },
    {
      name: 'base-two',
      class: 'formula',
      looksLike: 'exp2 is called without the factor log₂e',
      compute: ({ x }, { scale }) => x.mul(scale * Math.LN2).softmax(-1),
    },
  ];
}

/** Each element from noise in ±4 and from where it is. */
function byColumn(
  about: string,
  valueAt: (noise: number, col: number, cols: number, row: number) => number,
): FormulaFamily<Softmax> {
  return {
    about,
    draw: ({ cols }) => ({
      x: elements((index, stream) =>
        valueAt(stream.uniform(index, -4, 4), index % cols, cols, Math.floor(index / cols)),
      ),
    }),
  };
}

/** One element leads by more than any rounding, so a 16-bit kernel's result is sharp too. */
function maskedBelow(level: number): FormulaFamily<Softmax> {
  const about = `elements of ${level}, and half that in the first column; every third is masked`;
  return byColumn(about, (_, col) => (col % 3 === 1 ? -Infinity : col === 0 ? level / 2 : level));
}

export const SOFTMAX = new Softmax();
