import type { EdgeCase, Family, OperandTable, ParamsOf, Source, Workload } from '@opdiff/harness/spec';
import { constant, roundUp, size, uniform } from '@opdiff/harness/spec';
import { QWEN_DELTA_HEADS } from '../bench-sizes.ts';
import { GATED_DELTA_RULE, headsProblem } from '../recurrent/gated-delta-rule.ts';
import { type BlockInputs, BlockSpec, type BlockStages } from './block-spec.ts';
import { gatedDeltaNet, SAFETENSORS_DIALECT } from './gated-delta-net.ts';
import { changed, instead, type Miswiring, skipped } from './miswiring.ts';
import type { Net } from './net.ts';
import {
  ACTIVATIONS,
  BLOCK_CONVENTIONS,
  BLOCK_SIZES,
  changesTo,
  inWholeBlocks,
  MATRIX,
  MIN_WIDTH,
  NORM_EPS,
  NORM_WEIGHT,
  operand,
  stage,
} from './parts.ts';
import { DECODE_GAIN_CASE, GAIN_CASE, SWEEP_CASE, withProbes } from './probes.ts';

const params = {
  ...BLOCK_SIZES,
  key_heads: size('heads of q and k', {
    default: ({ value_heads = 4 }) => (value_heads % 2 === 0 ? 2 : 1),
    drawUpTo: 2,
  }),
  value_heads: size('heads of v; a multiple of key_heads', {
    default: ({ key_heads = 2 }) => 2 * key_heads,
    drawUpTo: 4,
  }),
  key_dim: size('elements in a head of q and k', { default: 8, min: MIN_WIDTH, drawUpTo: 12 }),
  value_dim: size('elements in a head of v', { default: 8, min: MIN_WIDTH, drawUpTo: 12 }),
  width: size('taps of the filter', { default: 4, min: 2, drawUpTo: 4 }),
  eps: NORM_EPS,
  ...BLOCK_CONVENTIONS,
};
type Params = ParamsOf<typeof params>;

const channelsOf = ({ key_heads, key_dim, value_heads, value_dim }: Params): number =>
  2 * key_heads * key_dim + value_heads * value_dim;
const perChannel = (given: Params): Record<string, number> => ({ tokens: given.tokens, channels: channelsOf(given) });
const gateMatrix = operand('read', 'w_type', ['value_heads', 'hidden']);
const gateVector = operand('read', 'f32', ['value_heads']);

const operands = {
  x: operand('read', 'act_type', ['tokens', 'hidden']),
  in_proj_qkv: operand('read', 'w_type', (given: Params) => ({ channels: channelsOf(given), hidden: given.hidden })),
  taps: operand('read', 'f32', (given: Params) => ({ channels: channelsOf(given), width: given.width })),
  in_proj_a: gateMatrix,
  in_proj_b: gateMatrix,
  a_log: gateVector,
  dt_bias: gateVector,
  in_proj_z: operand('read', 'w_type', ['value_heads', 'value_dim', 'hidden']),
  norm: operand('read', 'f32', ['value_dim']),
  out_proj: operand('read', 'w_type', ({ hidden, value_heads, value_dim }: Params) => ({
    hidden,
    'value_heads · value_dim': value_heads * value_dim,
  })),
  qkv: stage(perChannel),
  conv_state: operand('update', 'act_type', (given: Params) => ({
    'width − 1': given.width - 1,
    channels: channelsOf(given),
  })),
  conv: stage(perChannel),
  q: stage(['tokens', 'key_heads', 'key_dim']),
  k: stage(['tokens', 'key_heads', 'key_dim']),
  context: stage(['tokens', 'value_heads', 'value_dim']),
  state: operand('update', 'f32', ['value_heads', 'key_dim', 'value_dim']),
  gated: stage(['tokens', 'value_heads', 'value_dim']),
  out: operand('write', 'act_type', ['tokens', 'hidden']),
} satisfies OperandTable<Params>;
type Operands = typeof operands;

const MATRICES = { in_proj_qkv: MATRIX, in_proj_a: MATRIX, in_proj_b: MATRIX, in_proj_z: MATRIX, out_proj: MATRIX };
/** A head keeps about two thirds of its state for each token, so the state and the new tokens both count. */
const VECTORS = { taps: uniform(-1, 1), a_log: uniform(-2, 0), dt_bias: uniform(-1, 1), norm: NORM_WEIGHT };

/** Rounding neither builds up in the state, nor is blown up by a q·k that cancels: SiLU cuts off large negatives. */
const QUIET = { taps: uniform(-8, 8), a_log: uniform(1, 2), dt_bias: uniform(1, 2) };

function family(about: string, state: Source, vectors = {}): Family<Params, Operands> {
  return { about, draw: () => ({ x: ACTIVATIONS, ...MATRICES, ...VECTORS, ...vectors, conv_state: state, state }) };
}

export class Qwen35DeltaBlock extends BlockSpec<typeof params, Operands> {
  readonly name = 'qwen35_delta_block';
  readonly formula = [
    'qkv     = in_proj_qkv · x, of channels = 2 · key_heads · key_dim + value_heads · value_dim',
    'conv    = silu(short_conv(qkv, taps, conv_state)), whose parts are q, k and v',
    'q, k    = l2_norm of each head, with 1e-6 inside the root',
    'context = gated_delta_rule(q, k, v, delta_gates(in_proj_a · x, in_proj_b · x, a_log, dt_bias), state),',
    '          with grouped heads and a scale of 1 / √key_dim',
    'gated   = gated_norm(context, in_proj_z · x, norm)',
    'out     = out_proj · gated',
  ].join('\n');
  readonly params = params;
  readonly operands = operands;
  readonly weights = Object.keys({ ...MATRICES, ...VECTORS });
  readonly programConventions = { w_type: ['f32', 'q8_0'] };
  readonly miswirings = MISWIRINGS;
  override readonly faults = this.wiringFaults();

  readonly families: Record<string, Family<Params, Operands>> = withProbes(
    {
      uniform: family('in the middle of a sequence', uniform(-1, 1)),
      fresh: family('at the start of a sequence: both states are zero', constant(0)),
    },
    family('heads that forget at once', uniform(-1, 1), QUIET),
  );

  readonly cases: EdgeCase<Params>[] = [
    { ...GAIN_CASE, tokens: 131, key_dim: 64, value_dim: 64 },
    { ...DECODE_GAIN_CASE, value_heads: 8, key_dim: 64, value_dim: 64 },
    { ...SWEEP_CASE, value_heads: 16, key_heads: 2, key_dim: 64, value_dim: 128 },
    { why: 'a decode step', tokens: 1 },
    { why: 'a prompt longer than the filter', tokens: 5, input: 'fresh' },
    { why: 'three value heads for a key head, of unlike sizes', value_heads: 6, key_dim: 9, value_dim: 11, eps: 0.25 },
    { why: 'Qwen3.5-0.8B', level: 'full', tokens: 4, hidden: 1024, ...QWEN_DELTA_HEADS },
  ];

  override readonly workload: Workload<Params> = {
    shapes: [{ tokens: 1, hidden: 1024, ...QWEN_DELTA_HEADS, width: 4 }],
  };

  override problem = headsProblem;

  override repair(given: Params): Partial<Params> {
    const value_heads = roundUp(given.value_heads, given.key_heads);
    const value_dim = inWholeBlocks(given.value_dim, given.w_type, value_heads);
    return changesTo(given, { hidden: inWholeBlocks(given.hidden, given.w_type), value_heads, value_dim });
  }

  override alongside(size: string): Partial<Params> {
    if (size === 'key_heads' || size === 'value_heads') return { tokens: 1 };
    return size === 'hidden' || size === 'width' ? {} : { key_heads: 1, value_heads: 1 };
  }

  protected override mixingWork = GATED_DELTA_RULE.work;

  protected wire(net: Net, inputs: BlockInputs<Operands>, given: Params): BlockStages<Operands> {
    const stages = gatedDeltaNet(net, inputs, given, SAFETENSORS_DIALECT);
    return { ...stages, out: net.linear('out', stages.gated, inputs.out_proj) };
  }
}

const MISWIRINGS: Miswiring<Params>[] = [
  {
    name: 'activation-dropped',
    stage: 'conv',
    looksLike: 'no SiLU follows the convolution',
    rewire: skipped('conv_silu', 'conv'),
  },
  {
    name: 'query-not-unit',
    stage: 'q',
    looksLike: 'the queries are not scaled to unit length',
    rewire: skipped('q_unit', 'q'),
  },
  {
    name: 'keys-normed-by-mean',
    stage: 'k',
    looksLike: 'the keys get an RMS norm instead of unit length',
    rewire: instead((net, value) => net.norm('k_unit', value('k'), { eps: 1e-6 })),
  },
  {
    name: 'queries-and-keys-swapped',
    stage: 'context',
    looksLike: 'the delta rule is bound to k as its query and to q as its key',
    rewire: changed('context', { inputs: { q: 'k_unit', k: 'q_unit' } }),
  },
  {
    name: 'gates-swapped',
    stage: 'context',
    looksLike: 'in_proj_a and in_proj_b change places',
    rewire: changed('beta', { inputs: { a: 'b', b: 'a' } }),
  },
  {
    name: 'values-skip-convolution',
    stage: 'context',
    looksLike: 'the values are taken from before the convolution',
    rewire: changed('v', { inputs: { x: 'qkv' } }),
  },
  {
    name: 'heads-tiled',
    stage: 'context',
    looksLike: 'value head h reads key head h % key_heads, as weights from a GGUF file need',
    rewire: changed('context', { params: { head_order: 'tiled' } }),
  },
  {
    name: 'gate-before-norm',
    stage: 'gated',
    looksLike: 'the gate is applied before the norm, as in Mamba-2',
    rewire: instead((net, value, params) => {
      const early = net.combine('early', value('context'), 'multiply', net.silu('z_silu', value('z')));
      return net.norm('gated', early, params, value('norm'));
    }),
  },
  {
    name: 'ungated-projected',
    stage: 'out',
    looksLike: 'out_proj is bound to the output of the delta rule, from before its norm and gate',
    rewire: changed('out', { inputs: { x: 'context' } }),
  },
];

export const QWEN35_DELTA_BLOCK = new Qwen35DeltaBlock();
