import type {
  FormulaCase,
  FormulaFamily,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
  Workload,
} from '@opdiff/harness/spec';
import { CONVENTIONS, cat, constant, dot, FormulaSpec, size, tabulate, uniform } from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { readAxesSwapped } from '../fault-tools.ts';
import { NEW_VALUES, OLD_VALUES } from '../movement/moved.ts';
import { SHORT_SUM_BOUND, TOKENS } from './matrix.ts';
import { SMALL_INTEGERS } from './matrix-families.ts';

type Inputs = FormulaInputs<ShortConv>;
type Params = FormulaParams<ShortConv>;

function withoutState(inputs: Inputs): Inputs {
  return { ...inputs, state: tabulate(inputs.state.shape, () => 0) };
}

export class ShortConv extends FormulaSpec {
  readonly name = 'short_conv';
  readonly params = {
    tokens: TOKENS,
    channels: size('channels, each with a filter of its own', { default: 65, drawUpTo: 1100, typical: [1024, 2048] }),
    width: size('taps of the filter', { default: 3, min: 2, drawUpTo: 8, typical: [3, 4] }),
    act_type: CONVENTIONS.act_type,
  };
  readonly inputs = {
    x: ['tokens', 'channels'],
    weight: { shape: ['channels', 'width'], type: 'f32' },
    state: ({ width, channels }: Params) => ({ past: width - 1, channels }),
  } as const;

  compute({ x, weight, state }: Inputs, { tokens, channels, width }: Params): Record<'y' | 'state', FormulaTensor> {
    const z = cat([state, x]);
    return {
      y: dot(z.unfold(0, width, 1), weight).reshape({ tokens, channels }),
      state: z.narrow(0, tokens, width - 1),
    };
  }

  override readonly formula =
    'with z = the rows of state, then of x: y[t, c] = Σ_k weight[c, k] · z[t + k, c]; state = the last width − 1 rows of z';
  override readonly bound = `state is exact; y: ${SHORT_SUM_BOUND}`;
  override readonly derives = ['probes', 'variants'] as const;

  override readonly families: Record<string, FormulaFamily<ShortConv>> = {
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

  override readonly cases: FormulaCase<ShortConv>[] = [
    { why: 'the least there is', tokens: 1, channels: 1, width: 2 },
    ...each({ why: 'fewer tokens than the state has rows, as many, and more', width: [3, 4], tokens: [1, 2, 3, 4, 9] }),
    ...each({ why: 'around a tile', channels: [3, 63, 64, 257], input: 'integers' }),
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

  override readonly faults: FormulaFault<ShortConv>[] = [
    {
      name: 'taps-reversed',
      class: 'formula',
      looksLike: 'the filter is flipped: its first tap meets the newest row',
      compute: (inputs, p) => {
        const backwards = tabulate([p.width], (tap) => p.width - 1 - tap);
        return this.compute({ ...inputs, weight: inputs.weight.indexSelect(1, backwards) }, p);
      },
    },
    {
      name: 'filter-transposed',
      class: 'strides',
      looksLike: 'weight is read as [width, channels]',
      compute: (inputs, p) => this.compute({ ...inputs, weight: readAxesSwapped(inputs.weight) }, p),
    },
    {
      name: 'state-ignored',
      class: 'recurrent state',
      looksLike: 'the rows before x are taken as zeros, not from the state',
      compute: (inputs, p) => this.compute(withoutState(inputs), p).y,
    },
    {
      name: 'state-not-updated',
      class: 'recurrent state',
      looksLike: 'the state is left as it was',
      compute: ({ state }) => ({ state }),
    },
    {
      name: 'state-lost-on-short-chunk',
      class: 'recurrent state',
      looksLike: 'with fewer tokens than the state has rows, the rest of it is zeroed instead of shifted',
      compute: (inputs, p) => ({ state: this.compute(withoutState(inputs), p).state }),
    },
    {
      name: 'state-not-shifted',
      class: 'recurrent state',
      looksLike: 'with fewer tokens than the state has rows, its old rows stay where they were',
      compute: ({ x, state }, { tokens, width }) =>
        tokens < width - 1 ? { state: cat([state.narrow(0, 0, width - 1 - tokens), x]) } : undefined,
    },
    {
      name: 'state-updated-first',
      class: 'races',
      looksLike: 'the state is overwritten before y has read it',
      compute: (inputs, p) => this.compute({ ...inputs, state: this.compute(inputs, p).state }, p).y,
    },
  ];

  override readonly workload: Workload<Params> = {
    shapes: [{ tokens: PROMPT, channels: 1024, width: 3 }],
    flops: ({ tokens, channels, width }) => 2 * tokens * channels * width,
  };
}

export const SHORT_CONV = new ShortConv();
