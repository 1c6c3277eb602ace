import type {
  Arithmetic,
  EdgeCase,
  Family,
  FaultOf,
  InputsOf,
  OperandTable,
  OutputsOf,
  ParamsOf,
  Workload,
} from '@opdiff/harness/spec';
import {
  bounded,
  CONVENTIONS,
  constant,
  dotInto,
  exact,
  mapValues,
  OpSpec,
  size,
  uniform,
  valuesOf,
} from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { gathered, swappedAxes, unwritten } from '../fault-tools.ts';
import { NEW_VALUES, OLD_VALUES } from '../movement/moved.ts';
import { rowOf } from '../rows.ts';
import { SHORT_SUM_BOUND, TOKENS } from './matrix.ts';
import { SMALL_INTEGERS } from './matrix-families.ts';

const params = {
  tokens: TOKENS,
  channels: size('channels, each with a filter of its own', { default: 65, drawUpTo: 1100, typical: [1024, 2048] }),
  width: size('taps of the filter', { default: 3, min: 2, drawUpTo: 8, typical: [3, 4] }),
  act_type: CONVENTIONS.act_type,
};
export type Params = ParamsOf<typeof params>;

const operands = {
  x: { access: 'read', type: 'act_type', shape: ({ tokens, channels }) => ({ tokens, channels }) },
  weight: { access: 'read', type: 'f32', shape: ({ channels, width }) => ({ channels, width }) },
  state: { access: 'update', type: 'act_type', shape: ({ width, channels }) => ({ past: width - 1, channels }) },
  y: { access: 'write', type: 'act_type', shape: ({ tokens, channels }) => ({ tokens, channels }) },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

export class ShortConv extends OpSpec<typeof params, Operands> {
  readonly name = 'short_conv';
  readonly formula =
    'with z = the rows of state, then of x: y[t, c] = Σ_k weight[c, k] · z[t + k, c]; state = the last width − 1 rows of z';
  readonly bound = `state is exact; y: ${SHORT_SUM_BOUND}`;
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: {
      about: 'x in ±2 after a state in ±1',
      draw: () => ({ x: NEW_VALUES, weight: uniform(-1, 1), state: OLD_VALUES }),
    },
    integers: {
      about: 'small integers: every summation order is exact',
      draw: () => ({ x: SMALL_INTEGERS, weight: SMALL_INTEGERS, state: SMALL_INTEGERS }),
    },
    fresh: {
      about: 'the zero state of a new prompt',
      draw: () => ({ x: NEW_VALUES, weight: uniform(-1, 1), state: constant(0) }),
    },
  };

  readonly cases: EdgeCase<Params>[] = [
    { why: 'the least there is', tokens: 1, channels: 1, width: 2 },
    ...[3, 4].flatMap((width) =>
      [1, 2, 3, 4, 9].map((tokens) => ({
        why: 'fewer tokens than the state has rows, as many, and more',
        tokens,
        width,
      })),
    ),
    ...[3, 63, 64, 257].map((channels) => ({ why: 'around a tile', channels, input: 'integers' })),
    { why: 'as many channels as taps hides a transposed filter from the shapes', tokens: 5, channels: 4, width: 4 },
    { why: 'a wide filter', tokens: 5, channels: 6, width: 9, input: 'integers' },
    { why: 'a prompt past a tile of tokens', tokens: 65, channels: 7, width: 4, input: 'fresh' },
    { why: "one token at a model's width", tokens: 1, channels: 2048, width: 3 },
    { why: 'a loop past 1,000 rounds', tokens: 1025, channels: 2, width: 4 },
    { why: 'a row past 8,192 texels', tokens: 2, channels: 8193, width: 4 },
    { why: 'more channels than one dispatch has workgroups', tokens: 1, channels: 65_537, width: 2 },
    { why: "a prompt at a model's width", tokens: 256, channels: 6144, width: 4, level: 'full' },
    { why: 'more tokens than one dispatch has workgroups', tokens: 65_537, channels: 3, width: 3, level: 'full' },
  ];

  override readonly faults: FaultOf<Params, Operands>[] = [
    {
      name: 'taps-reversed',
      class: 'formula',
      looksLike: 'the filter is flipped: its first tap meets the newest row',
      outputs: ({ params: { width }, inputs, reference }) =>
        reference({ inputs: { weight: gathered(inputs.weight, (i) => i + width - 1 - 2 * (i % width)) } }),
    },
    {
      name: 'filter-transposed',
      class: 'strides',
      looksLike: 'weight is read as [width, channels]',
      outputs: ({ params: { channels, width }, inputs, reference }) =>
        reference({ inputs: { weight: gathered(inputs.weight, (i) => swappedAxes(i, channels, width)) } }),
    },
    {
      name: 'state-ignored',
      class: 'recurrent state',
      looksLike: 'the rows before x are taken as zeros, not from the state',
      outputs: ({ inputs, reference }) => ({
        y: reference({ inputs: { state: mapValues(inputs.state, () => 0) } }).y,
        state: reference().state,
      }),
    },
    {
      name: 'state-not-updated',
      class: 'recurrent state',
      looksLike: 'the state is left as it was',
      outputs: (context) => unwritten(context, 'state', () => true),
    },
    {
      name: 'state-lost-on-short-chunk',
      class: 'recurrent state',
      looksLike: 'with fewer tokens than the state has rows, the rest of it is zeroed instead of shifted',
      outputs: ({ inputs, reference }) => ({
        y: reference().y,
        state: reference({ inputs: { state: mapValues(inputs.state, () => 0) } }).state,
      }),
    },
    {
      name: 'state-not-shifted',
      class: 'recurrent state',
      looksLike: 'with fewer tokens than the state has rows, its old rows stay where they were',
      outputs(context) {
        const { tokens, channels, width } = context.params;
        return unwritten(context, 'state', (index) => index < (width - 1 - tokens) * channels);
      },
    },
    {
      name: 'state-updated-first',
      class: 'races',
      looksLike: 'the state is overwritten before y has read it',
      outputs({ inputs, reference }) {
        const { state } = reference();
        return { state, y: reference({ inputs: { state: mapValues(inputs.state, (_, i) => state.value[i]) } }).y };
      },
    },
  ];

  override readonly workload: Workload<Params> = {
    shapes: [{ tokens: PROMPT, channels: 1024, width: 3 }],
    flops: ({ tokens, channels, width }) => 2 * tokens * channels * width,
  };

  override honestVariants = async () => (await import('./short-sums.honest.ts')).shortConvVariants;

  override work({ tokens, channels, width }: Params): number {
    return tokens * channels * width;
  }

  reference(inputs: InputsOf<Operands>, params: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    const { tokens, channels, width } = params;
    const weight = valuesOf(inputs.weight);
    const z = new Float64Array((width - 1 + tokens) * channels);
    z.set(valuesOf(inputs.state));
    z.set(valuesOf(inputs.x), (width - 1) * channels);
    const y = bounded(tokens * channels);
    const recent = new Float64Array(width);
    for (let c = 0; c < channels; c++) {
      const taps = rowOf(weight, c, width);
      for (let t = 0; t < tokens; t++) {
        for (let k = 0; k < width; k++) recent[k] = z[(t + k) * channels + c];
        dotInto(y, t * channels + c, taps, recent, arithmetic);
      }
    }
    return { y, state: exact(z.slice(tokens * channels)) };
  }
}

export const SHORT_CONV = new ShortConv();
