import type {
  FormulaCase,
  FormulaFamily,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
  Source,
  Tensor,
  Workload,
} from '@opdiff/harness/spec';
import { CONVENTIONS, cat, constant, dot, FormulaSpec, size, tabulate, uniform } from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { readAxesSwapped } from '../fault-tools.ts';
import { NEW_VALUES, OLD_VALUES } from '../movement/moved.ts';
import { poolFaults } from '../recurrent/state-pool.faults.ts';
import {
  drawPool,
  POOL_FORMULA,
  POOL_PARAMS,
  type PoolInputs,
  poolProblem,
  poolRepair,
  slotAxis,
} from '../recurrent/state-pool.ts';
import { PER_SEQUENCE_INPUT, paddingOf, SEQ_STARTS_INPUT, sequenceCases } from '../sequences.ts';
import { SHORT_SUM_BOUND, TOKENS } from './matrix.ts';
import { SMALL_INTEGERS } from './matrix-families.ts';
import { convolveBatch } from './short-conv.batch.ts';

type Inputs = FormulaInputs<ShortConv>;
type Params = FormulaParams<ShortConv>;

function withoutState(inputs: Inputs): Inputs {
  if (inputs.has_state) return { ...inputs, has_state: inputs.has_state.mul(0) };
  return { ...inputs, state: tabulate(inputs.state.shape, () => 0) };
}

function isBatch(inputs: Inputs): inputs is Required<Inputs> {
  return inputs.seq_starts !== undefined;
}

function family(about: string, inputs: Record<'x' | 'weight' | 'state', Source>): FormulaFamily<ShortConv> {
  return { about, draw: (params, stream) => drawPool(params, stream, inputs, ['weight']) };
}

export class ShortConv extends FormulaSpec {
  readonly name = 'short_conv';
  readonly params = {
    tokens: TOKENS,
    channels: size('channels, each with a filter of its own', { default: 65, drawUpTo: 1100, typical: [1024, 2048] }),
    width: size('taps of the filter', { default: 3, min: 2, drawUpTo: 8, typical: [3, 4] }),
    act_type: CONVENTIONS.act_type,
    strided: CONVENTIONS.strided,
    ...POOL_PARAMS,
  };
  readonly inputs = {
    x: ['tokens', 'channels'],
    weight: { shape: ['channels', 'width'], type: 'f32' },
    state: (p: Params) => ({ ...slotAxis(p), past: p.width - 1, channels: p.channels }),
    seq_starts: SEQ_STARTS_INPUT,
    state_slots: PER_SEQUENCE_INPUT,
    has_state: PER_SEQUENCE_INPUT,
  } as const;

  compute(inputs: Inputs, params: Params): Record<'y' | 'state', FormulaTensor> {
    if (isBatch(inputs)) return convolveBatch(inputs, params);
    const { x, weight, state } = inputs;
    const { tokens, channels, width } = params;
    const z = cat([state, x]);
    return {
      y: dot(z.unfold(0, width, 1), weight).reshape({ tokens, channels }),
      state: z.narrow(0, tokens, width - 1),
    };
  }

  override readonly formula =
    'with z = the rows of state, then of x: y[t, c] = Σ_k weight[c, k] · z[t + k, c]; state = the last width − 1 rows of z. ' +
    POOL_FORMULA;
  override readonly bound = `state is exact; y: ${SHORT_SUM_BOUND}`;
  override readonly derives = ['probes', 'variants'] as const;
  override unjudgedFrom = paddingOf('y');

  override problem(params: Params): string | undefined {
    return poolProblem(params);
  }

  override repair(params: Params): Partial<Params> {
    return poolRepair(params);
  }

  override readonly families: Record<string, FormulaFamily<ShortConv>> = {
    uniform: family('x in ±2 after a state in ±1', { x: NEW_VALUES, weight: uniform(-1, 1), state: OLD_VALUES }),
    integers: family('small integers: every summation order is exact', {
      x: SMALL_INTEGERS,
      weight: SMALL_INTEGERS,
      state: SMALL_INTEGERS,
    }),
    fresh: family('the zero state of a new prompt', { x: NEW_VALUES, weight: uniform(-1, 1), state: constant(0) }),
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
    ...sequenceCases(400).map((row) => ({ ...row, channels: 5, width: 4 })),
    { why: 'sequences shorter than a wide filter', batched: true, tokens: 31, seqs: 10, channels: 3, width: 9 },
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
      compute: (inputs, p) => {
        if (isBatch(inputs)) return { state: convolveBatch(inputs, p, false).state };
        const left = p.width - 1 - p.tokens;
        return left > 0 ? { state: cat([inputs.state.narrow(0, 0, left), inputs.x]) } : undefined;
      },
    },
    {
      name: 'state-updated-first',
      class: 'races',
      looksLike: 'the state is overwritten before y has read it',
      compute: (inputs, p) => this.compute({ ...inputs, state: this.compute(inputs, p).state }, p).y,
    },
    ...poolFaults<Params, PoolInputs & Record<'x' | 'weight', Tensor>>(['x']),
  ];

  override readonly workload: Workload<Params> = {
    shapes: [{ tokens: PROMPT, channels: 1024, width: 3 }],
    flops: ({ tokens, channels, width }) => 2 * tokens * channels * width,
  };
}

export const SHORT_CONV = new ShortConv();
