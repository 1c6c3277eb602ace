import type { Stage, Value } from '@opdiff/harness/program/graph';
import type { EdgeCase, Family, OperandTable, ParamsOf, Source, Workload } from '@opdiff/harness/spec';
import { constant, size, uniform } from '@opdiff/harness/spec';
import { type BlockInputs, BlockSpec, type BlockStages } from './block-spec.ts';
import { changed, instead, type Miswiring, skipped, together } from './miswiring.ts';
import type { Net } from './net.ts';
import {
  ACTIVATIONS,
  BLOCK_CONVENTIONS,
  BLOCK_SIZES,
  changesTo,
  inWholeBlocks,
  MATRIX,
  operand,
  SPREAD_CASE,
  stage,
  withSpread,
} from './parts.ts';

const params = {
  ...BLOCK_SIZES,
  width: size('taps of the filter', { default: 3, min: 2, drawUpTo: 4 }),
  ...BLOCK_CONVENTIONS,
};
type Params = ParamsOf<typeof params>;

const operands = {
  x: operand('read', 'act_type', ['tokens', 'hidden']),
  in_proj: operand('read', 'w_type', ({ hidden }: Params) => ({ '3 · hidden': 3 * hidden, hidden })),
  taps: operand('read', 'f32', ['hidden', 'width']),
  out_proj: operand('read', 'w_type', ({ hidden }: Params) => ({ rows: hidden, hidden })),
  bz: stage(['tokens', 'hidden']),
  conv: stage(['tokens', 'hidden']),
  conv_state: operand('update', 'act_type', ({ width, hidden }: Params) => ({ 'width − 1': width - 1, hidden })),
  gated: stage(['tokens', 'hidden']),
  out: operand('write', 'act_type', ['tokens', 'hidden']),
} satisfies OperandTable<Params>;
type Operands = typeof operands;

/** C ⊙ conv(B ⊙ z), for the block and for the model. */
export function gatedConvolution(
  net: Net,
  { b, c, z, taps, conv_state }: Readonly<Record<'b' | 'c' | 'z' | 'taps' | 'conv_state', Value>>,
  bias?: Value,
): Record<'bz' | 'conv' | 'conv_state' | 'gated', Stage> {
  const bz = net.combine('input', b, 'multiply', z);
  const { y, state } = net.convolve(bias ? 'output_unbiased' : 'output', bz, taps, conv_state);
  const conv = bias ? net.combine('output', y, 'add', bias) : y;
  return { bz, conv, conv_state: state, gated: net.combine('gated', c, 'multiply', conv) };
}

const MISWIRINGS: Miswiring<Params>[] = [
  {
    name: 'gates-swapped',
    stage: 'bz',
    looksLike: 'B and C change places: C gates the input of the convolution, and B its output',
    rewire: together(changed('input', { inputs: { a: 'c' } }), changed('gated', { inputs: { a: 'b' } })),
  },
  { name: 'input-gate-dropped', stage: 'bz', looksLike: 'z is not gated by B', rewire: skipped('input', 'z') },
  {
    name: 'ungated-convolved',
    stage: 'conv',
    looksLike: 'the convolution is bound to z instead of B ⊙ z',
    rewire: changed('output', { inputs: { x: 'z' } }),
  },
  {
    name: 'activation-added',
    stage: 'gated',
    looksLike: 'SiLU follows the convolution, as in Mamba',
    rewire: instead((net, value) => net.combine('gated', value('c'), 'multiply', net.silu('silu', value('output')))),
  },
  {
    name: 'gate-through-sigmoid',
    stage: 'gated',
    looksLike: 'C passes through a sigmoid before it gates',
    rewire: instead((net, value) => net.combine('gated', value('output'), 'gate', value('c'))),
  },
  {
    name: 'ungated-projected',
    stage: 'out',
    looksLike: 'out_proj is bound to the convolution from before its gate',
    rewire: changed('out', { inputs: { x: 'output' } }),
  },
];

function family(about: string, conv_state: Source): Family<Params, Operands> {
  return {
    about,
    draw: () => ({ x: ACTIVATIONS, in_proj: MATRIX, taps: uniform(-1, 1), out_proj: MATRIX, conv_state }),
  };
}

export class Lfm2ConvBlock extends BlockSpec<typeof params, Operands> {
  readonly name = 'lfm2_conv_block';
  readonly formula = [
    'B, C, z = the thirds of in_proj · x',
    'bz      = B ⊙ z',
    'conv    = short_conv(bz, taps, conv_state)',
    'gated   = C ⊙ conv',
    'out     = out_proj · gated',
  ].join('\n');
  readonly params = params;
  readonly operands = operands;
  readonly weights = ['in_proj', 'taps', 'out_proj'];
  readonly programConventions = { w_type: ['f32', 'q4_0'] };
  readonly miswirings = MISWIRINGS;
  override readonly faults = this.wiringFaults();

  readonly families: Record<string, Family<Params, Operands>> = withSpread({
    uniform: family('in the middle of a sequence', ACTIVATIONS),
    fresh: family('at the start of a sequence: the state is zero', constant(0)),
  });

  readonly cases: EdgeCase<Params>[] = [
    SPREAD_CASE,
    { why: 'a decode step, which moves the state by one row', tokens: 1 },
    { why: 'a prompt longer than the filter', tokens: 5, input: 'fresh' },
    { why: 'fewer tokens than the state has rows, and thirds at odd offsets', tokens: 2, hidden: 17, width: 4 },
    { why: 'hidden past 1,024', tokens: 1, hidden: 1031 },
    { why: 'LFM2-350M', level: 'full', tokens: 8, hidden: 1024 },
    { why: 'hidden past 4,096', level: 'full', tokens: 1, hidden: 4133 },
  ];

  override readonly workload: Workload<Params> = { shapes: [{ tokens: 1, hidden: 1024, width: 3 }] };

  override repair(given: Params): Partial<Params> {
    return changesTo(given, { hidden: inWholeBlocks(given.hidden, given.w_type) });
  }

  protected wire(net: Net, inputs: BlockInputs<Operands>, { hidden }: Params): BlockStages<Operands> {
    const projected = net.linear('projected', inputs.x, inputs.in_proj);
    const [b, c, z] = ['b', 'c', 'z'].map((name, third) => net.slice(name, projected, third * hidden, [hidden]));
    const stages = gatedConvolution(net, { ...inputs, b, c, z });
    return { ...stages, out: net.linear('out', stages.gated, inputs.out_proj) };
  }
}

export const LFM2_CONV_BLOCK = new Lfm2ConvBlock();
