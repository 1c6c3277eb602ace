import type { InputsOf, OperandTable, OutputsOf, ParamsOf, Source, Stream, Tensor } from '@opdiff/harness/spec';
import {
  bytesOf,
  convention,
  elements,
  exact,
  FLOAT_TYPES,
  FORMATS,
  mapValues,
  OpSpec,
  oneOf,
  readValues,
  size,
  wideRange,
} from '@opdiff/harness/spec';
import { FEED_FORWARD, PROMPT } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { gathered, unwritten, withChanged } from '../fault-tools.ts';
import { EXACT, NEW_VALUES } from './moved.ts';

const params = {
  count: size('elements', { default: 257, drawUpTo: 4100, typical: [1024, 4096] }),
  from_type: convention('the format of x', FLOAT_TYPES),
  to_type: convention('the format of y', FLOAT_TYPES),
};
type Params = ParamsOf<typeof params>;

const operands = {
  x: { access: 'read', type: 'from_type', shape: ({ count }) => ({ count }) },
  y: { access: 'write', type: 'to_type', shape: ({ count }) => ({ count }) },
} satisfies OperandTable<Params>;
type Operands = typeof operands;
type Spec = OpSpec<typeof params, Operands>;

const PAIRS = { from_type: FLOAT_TYPES, to_type: FLOAT_TYPES };

/** Values just below a power of two: rounding them up carries into the exponent. */
const CARRIES = elements((index, stream) => {
  const sign = stream.bits(3 * index) < 0 ? -1 : 1;
  return sign * (1 - 2 ** -stream.integer(3 * index + 1, 7, 24)) * 2 ** stream.integer(3 * index + 2, -13, 15);
});

/** Odd multiples of 2⁻²⁷, so that none is an f16 already, which would have to be kept. */
const SUBNORMALS = elements((index, stream) => {
  const sign = stream.bits(3 * index) < 0 ? -1 : 1;
  const most = 2 ** stream.integer(3 * index + 1, 1, 12) - 1;
  return sign * (2 * stream.integer(3 * index + 2, 0, most) + 1) * 2 ** -27;
});

/** Each value in turn, with either sign. */
function inTurn(sizes: readonly number[]): Source {
  return elements((index) => (index % 2 === 0 ? -1 : 1) * sizes[(index >> 1) % sizes.length]);
}

/** Up to the largest value of x's format: past the end of y's by a fraction of a step, and by each number of octaves. */
function largeValues({ from_type, to_type }: Params): Source {
  const [most, end] = [FORMATS[from_type].largest, FORMATS[to_type].largest];
  const near = [0, 0.25, 0.5, 1].map((steps) => end * (1 + steps * FORMATS[to_type].roundoff));
  const beyond = Array.from({ length: 112 }, (_, octave) => 70_000 * 2 ** octave);
  return inTurn([most, ...near, ...beyond].filter((size) => size <= most));
}

/**
 * Quiet NaNs, the only kind that arithmetic makes, between ordinary values. Every other one has all its bits set, as on
 * NVIDIA's hardware: rounding that by an addition carries into the sign.
 */
function drawNaNs(target: Tensor, stream: Stream): void {
  const { bytes } = FORMATS[target.dtype];
  elements((index) => (index % 2 === 0 ? Number.NaN : 1))(target, stream);
  for (let index = 0; index < target.data.length; index += 4) {
    bytesOf(target).fill(0xff, index * bytes, (index + 1) * bytes);
    if (index % 8 === 0) bytesOf(target)[(index + 1) * bytes - 1] = 0x7f;
  }
}

/** What is left of a value whose exponent is rebiased for f16 and then cut to 5 bits. */
function wrapped(value: number): number {
  if (Math.abs(value) < 2 ** 16) return value;
  // To the bits, ∞ is 2¹²⁸, and a NaN lies above it.
  let rest = Number.isFinite(value) ? value : 2 ** 128 * (Math.sign(value) || 1.5);
  while (Math.abs(rest) >= 2 ** 17) rest /= 2 ** 32;
  return Math.abs(rest) < 2 ** 16 ? rest : Math.abs(rest) === 2 ** 16 ? rest * Infinity : Number.NaN;
}

export class Cast extends OpSpec<typeof params, Operands> {
  readonly name = 'cast';
  readonly formula = 'y = x, in another format';
  readonly bound = EXACT;
  readonly params = params;
  readonly operands = operands;

  readonly families: Spec['families'] = {
    uniform: { about: 'values in ±2', draw: () => ({ x: NEW_VALUES }) },
    wide_range: {
      about: 'the normal range of the narrower format',
      draw: ({ from_type, to_type }) => ({
        x: from_type === 'f16' || to_type === 'f16' ? wideRange(-14, 15) : wideRange(-126, 127),
      }),
    },
    carries: { about: 'values just below powers of two', draw: () => ({ x: CARRIES }) },
    subnormals: {
      about: 'values that are subnormal in f16, which may round to either neighbour or be flushed',
      suits: ({ from_type, to_type }) => from_type === 'f32' && to_type === 'f16',
      draw: () => ({ x: SUBNORMALS }),
    },
    landmarks: {
      about: 'zero, ±1, and the ends of the normal range that all three formats share',
      draw: () => ({ x: oneOf([0, 1, -1, 2 ** -14, -(2 ** -14), 65_280, -65_280]) }),
    },
    largest: {
      about: 'the largest finite values; one that y cannot hold becomes ±∞, or the largest that it can',
      draw: (p) => ({ x: largeValues(p) }),
    },
    infinities: { about: '±∞, which stay so', draw: () => ({ x: inTurn([Infinity, 1]) }) },
    nans: {
      about: 'quiet NaNs, which stay NaN, of any sign and payload',
      draw: () => ({ x: Object.assign(drawNaNs, { usesAll: true }) }),
    },
  };

  readonly cases: Spec['cases'] = [
    ...each({ why: 'around a tile', count: [1, 2, 3, 63, 64, 65, 1025] }),
    ...each({ why: 'every pair of formats, with half a word left over', ...PAIRS, input: 'wide_range' }),
    ...(['f16', 'bf16'] as const).flatMap((narrow) => [
      { why: 'rounding carries into the exponent', to_type: narrow, input: 'carries' },
      { why: 'zero has no leading one', to_type: narrow, input: 'landmarks' },
      { why: 'zero has no leading one', from_type: narrow, input: 'landmarks' },
    ]),
    ...each({
      why: 'the top of the exponent needs code of its own',
      input: ['largest', 'infinities', 'nans'],
      ...PAIRS,
    }),
    { why: 'the fraction is shifted down', from_type: 'f32', to_type: 'f16', input: 'subnormals' },
    { why: 'past 8,192 texels', count: 8193 },
    { why: 'more elements than one dispatch has workgroups', count: 65_537 },
    { why: 'past 65,535 workgroups of 256, and indices past 2²⁴', count: 2 ** 24 + 3, level: 'full' },
  ];

  override readonly faults: Spec['faults'] = [
    {
      name: 'input-copied',
      class: 'formula',
      looksLike: 'the bits of x are copied as they are, although f16 and bf16 differ',
      outputs: ({ params: { from_type, to_type }, inputs: { x }, reference }) =>
        from_type === 'f32' || to_type === 'f32' ? undefined : reference({ inputs: { x: { ...x, dtype: to_type } } }),
    },
    {
      name: 'halves-swapped',
      class: 'strides',
      looksLike: 'the two halves of each word of x are read in the wrong order',
      outputs: ({ params, inputs: { x }, reference }) =>
        x.dtype === 'f32'
          ? undefined
          : reference({ inputs: { x: gathered(x, (i) => Math.min(i ^ 1, params.count - 1)) } }),
    },
    {
      name: 'odd-half-unwritten',
      class: 'tails',
      looksLike: '16-bit results are written in pairs, and the last of an odd count is left out',
      outputs: unwritten('y', (index, { count, to_type }) => to_type !== 'f32' && index >= count - (count % 2)),
    },
    {
      name: 'zero-given-a-leading-one',
      class: 'formula',
      looksLike: 'an f16 zero is decoded like a normal value, as 2⁻¹⁵',
      outputs: ({ inputs: { x }, reference }) =>
        x.dtype === 'f16' ? reference({ inputs: { x: mapValues(x, (value) => value || 2 ** -15) } }) : undefined,
    },
    {
      name: 'infinity-decoded-as-finite',
      class: 'f16 overflow',
      looksLike: 'an f16 infinity or NaN is decoded like a normal value, as 65,536 or more',
      outputs({ inputs: { x }, reference }) {
        const asNormal = (bits: number): number => (bits >> 15 === 1 ? -64 : 64) * (1024 + (bits % 1024));
        const decoded = mapValues(x, (value, i) => (Number.isFinite(value) ? value : asNormal(x.data[i])));
        return x.dtype === 'f16' ? reference({ inputs: { x: decoded } }) : undefined;
      },
    },
    {
      name: 'infinity-saturates',
      class: 'f16 overflow',
      looksLike: '±∞ is clamped to the largest finite value',
      outputs: withChanged('x', (value, _, { to_type }) =>
        Math.abs(value) === Infinity ? Math.sign(value) * FORMATS[to_type].largest : value,
      ),
    },
    {
      name: 'exponent-wraps',
      class: 'f16 overflow',
      looksLike: 'an exponent that is too large for f16 is cut to its low 5 bits',
      outputs: ({ params, inputs: { x }, reference }) =>
        params.to_type === 'f16' && x.dtype !== 'f16' ? reference({ inputs: { x: mapValues(x, wrapped) } }) : undefined,
    },
  ];

  override readonly workload: Spec['workload'] = { shapes: [{ count: PROMPT * FEED_FORWARD.rows }] };

  override honestVariants = async () => [(await import('./gathers.honest.ts')).cast];

  reference({ x }: InputsOf<Operands>, { count }: Params): OutputsOf<Operands> {
    return { y: exact(readValues(x, 0, new Float64Array(count))) };
  }
}

export const CAST = new Cast();
