import type { InputsOf, OperandTable, OutputsOf, ParamsOf } from '@opdiff/harness/spec';
import {
  convention,
  elements,
  exact,
  FLOAT_TYPES,
  mapValues,
  OpSpec,
  oneOf,
  readValues,
  size,
  wideRange,
} from '@opdiff/harness/spec';
import { FEED_FORWARD, PROMPT } from '../bench-sizes.ts';
import { gathered, unwritten } from '../fault-tools.ts';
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

const PAIRS = FLOAT_TYPES.flatMap((from_type) => FLOAT_TYPES.map((to_type) => ({ from_type, to_type })));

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
  };

  readonly cases: Spec['cases'] = [
    ...[1, 2, 3, 63, 64, 65, 1025].map((count) => ({ why: 'around a tile', count })),
    ...PAIRS.map((pair) => ({
      why: 'every pair of formats, with half a word left over',
      ...pair,
      input: 'wide_range',
    })),
    ...(['f16', 'bf16'] as const).flatMap((narrow) => [
      { why: 'rounding carries into the exponent', to_type: narrow, input: 'carries' },
      { why: 'zero has no leading one', to_type: narrow, input: 'landmarks' },
      { why: 'zero has no leading one', from_type: narrow, input: 'landmarks' },
    ]),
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
      outputs(context) {
        const { count, to_type } = context.params;
        return to_type === 'f32' ? undefined : unwritten(context, 'y', (index) => index >= count - (count % 2));
      },
    },
    {
      name: 'zero-given-a-leading-one',
      class: 'formula',
      looksLike: 'an f16 zero is decoded like a normal value, as 2⁻¹⁵',
      outputs: ({ inputs: { x }, reference }) =>
        x.dtype === 'f16' ? reference({ inputs: { x: mapValues(x, (value) => value || 2 ** -15) } }) : undefined,
    },
  ];

  override readonly workload: Spec['workload'] = { shapes: [{ count: PROMPT * FEED_FORWARD.rows }] };

  override honestVariants = async () => [(await import('./gathers.honest.ts')).cast];

  reference({ x }: InputsOf<Operands>, { count }: Params): OutputsOf<Operands> {
    return { y: exact(readValues(x, 0, new Float64Array(count))) };
  }
}

export const CAST = new Cast();
