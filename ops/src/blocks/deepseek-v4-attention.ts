import { reshaped } from '@opdiff/harness/program/graph';
import type { EdgeCase, Family, OperandTable, ParamsOf, Stream, Workload } from '@opdiff/harness/spec';
import { CONVENTIONS, elements, roundUp, size, UNUSED, uniform } from '@opdiff/harness/spec';
import { SCORE_SCALE } from '../attention/attend.ts';
import { listProblem } from '../attention/sparse-attention.ts';
import { type BlockInputs, BlockSpec, type BlockStages } from './block-spec.ts';
import { attendAndGroup, latentQueries, TAIL_TURN } from './deepseek-v4-attention.wiring.ts';
import { changed, instead, type Miswiring, skipped, together } from './miswiring.ts';
import type { Net } from './net.ts';
import {
  ACTIVATIONS,
  BLOCK_CONVENTIONS,
  BLOCK_SIZES,
  changesTo,
  frequencyTable,
  inWholeBlocks,
  MATRIX,
  MIN_WIDTH,
  NORM_EPS,
  NORM_WEIGHT,
  ODD_TABLE,
  operand,
  rotationOf,
  stage,
} from './parts.ts';
import { DECODE_GAIN_CASE, GAIN_CASE, SWEEP_CASE, withProbes } from './probes.ts';

const params = {
  ...BLOCK_SIZES,
  q_rank: size('elements of the latent', { default: 12, min: MIN_WIDTH, drawUpTo: 33 }),
  heads: size('query heads; a multiple of groups', { default: ({ groups = 2 }) => 2 * groups, drawUpTo: 6 }),
  head_dim: size('elements of a head', {
    default: ({ rotary_dim = 4 }) => Math.max(8, rotary_dim),
    min: MIN_WIDTH,
    drawUpTo: 18,
  }),
  rotary_dim: size('elements at the tail of a head that turn', { default: 4, min: 2, drawUpTo: 16 }),
  groups: size('groups of heads in wo_a', { default: ({ heads = 4 }) => (heads % 2 === 0 ? 2 : 1), drawUpTo: 3 }),
  o_rank: size('elements that wo_a makes of each group', { default: 8, min: MIN_WIDTH, drawUpTo: 17 }),
  capacity: size('cached rows', { default: ({ picks }) => picks + 4, drawUpTo: 17 }),
  picks: size("slots in a token's list", { default: 6, drawUpTo: 9 }),
  eps: NORM_EPS,
  scale: SCORE_SCALE,
  cache_type: CONVENTIONS.cache_type,
  ...BLOCK_CONVENTIONS,
  negative_indices: CONVENTIONS.negative_indices,
};
type Params = ParamsOf<typeof params>;

const operands = {
  x: operand('read', 'act_type', ['tokens', 'hidden']),
  wq_a: operand('read', 'w_type', ['q_rank', 'hidden']),
  q_norm: operand('read', 'f32', ['q_rank']),
  wq_b: operand('read', 'w_type', ['heads', 'head_dim', 'q_rank']),
  positions: operand('read', 'i32', ['tokens']),
  inv_freq: operand('read', 'f32', ({ rotary_dim }: Params) => ({ 'rotary_dim / 2': rotary_dim / 2 })),
  kv: operand('read', 'cache_type', ['capacity', 'head_dim']),
  indices: operand('read', 'i32', ['tokens', 'picks']),
  sinks: operand('read', 'f32', ['heads']),
  wo_a: operand('read', 'w_type', ({ groups, o_rank, heads, head_dim }: Params) => ({
    groups,
    o_rank,
    'heads · head_dim / groups': (heads * head_dim) / groups,
  })),
  wo_b: operand('read', 'w_type', ({ hidden, groups, o_rank }: Params) => ({
    hidden,
    'groups · o_rank': groups * o_rank,
  })),
  qr: stage(['tokens', 'q_rank']),
  qn: stage(['tokens', 'heads', 'head_dim']),
  q: stage(['tokens', 'heads', 'head_dim']),
  attn: stage(['tokens', 'heads', 'head_dim']),
  mid: stage(['tokens', 'groups', 'o_rank']),
  out: operand('write', 'act_type', ['tokens', 'hidden']),
} satisfies OperandTable<Params>;
type Operands = typeof operands;

const EMPTY = -1;

/** Each token lists rows in no order, with its second slot empty if the kernel takes that. */
function lists({ tokens, picks, capacity, negative_indices }: Params, stream: Stream): number[] {
  return Array.from({ length: tokens }, (_, token) => {
    const rows = stream.fork(`${token}`).permutation(capacity);
    return Array.from({ length: picks }, (_, slot) => (negative_indices && slot === 1 ? EMPTY : (rows[slot] ?? EMPTY)));
  }).flat();
}

/** Each token's last slot has the last row, and those before it go down from there. */
function lastRows({ tokens, picks, capacity }: Params): number[] {
  return Array.from({ length: tokens * picks }, (_, slot) => Math.max(capacity - picks + (slot % picks), EMPTY));
}

function family(about: string, listsOf = lists): Family<Params, Operands> {
  return {
    about,
    draw(params, stream) {
      const indices = listsOf(params, stream);
      const listed = new Set(indices);
      const first = stream.integer(0, 1, 60);
      return {
        x: ACTIVATIONS,
        wq_a: MATRIX,
        q_norm: NORM_WEIGHT,
        wq_b: MATRIX,
        positions: elements((token) => first + token),
        inv_freq: frequencyTable(params.rotary_dim, params.input),
        kv: elements((i, own) => (listed.has(Math.floor(i / params.head_dim)) ? own.uniform(i, -2, 2) : UNUSED)),
        indices,
        sinks: uniform(-1, 2),
        wo_a: MATRIX,
        wo_b: MATRIX,
      };
    },
  };
}

const LATENT_ATTENTION = {
  tokens: 1,
  hidden: 4096,
  q_rank: 1024,
  o_rank: 1024,
  head_dim: 512,
  rotary_dim: 64,
  capacity: 640,
  picks: 640,
};

export class DeepseekV4Attention extends BlockSpec<typeof params, Operands> {
  readonly name = 'deepseek_v4_attention';
  readonly formula = [
    'qr   = rms_norm(wq_a · x, q_norm)',
    'qn   = rms_norm(wq_b · qr), for each head and with no weight',
    'q    = rope(qn), interleaved, on the tail of each head',
    'attn = inverse rope(sparse_attention(q, kv, indices, sinks))',
    'mid  = wo_a[g] · the heads of group g in attn',
    'out  = wo_b · mid',
  ].join('\n');
  readonly params = params;
  readonly operands = operands;
  readonly weights = ['wq_a', 'q_norm', 'wq_b', 'inv_freq', 'sinks', 'wo_a', 'wo_b'];
  readonly programConventions = { w_type: ['f32', 'q8_0', 'q4_k'] };
  readonly miswirings = MISWIRINGS;
  override readonly faults = this.wiringFaults();

  readonly families: Record<string, Family<Params, Operands>> = withProbes({
    uniform: family('consecutive positions; rows that no token lists hold poison'),
    [ODD_TABLE]: family('the same, with frequencies that follow no theta'),
    last_rows: family('every token lists the last rows', lastRows),
  });

  readonly cases: EdgeCase<Params>[] = [
    GAIN_CASE,
    { ...DECODE_GAIN_CASE, q_rank: 256, heads: 8, head_dim: 64, o_rank: 256 },
    { ...SWEEP_CASE, q_rank: 1031, heads: 16, head_dim: 128, o_rank: 520, scale: 0.25, tokens: 8 },
    { why: 'a decode step', tokens: 1 },
    { why: 'groups of one head, and no width a multiple of 4', hidden: 17, q_rank: 9, heads: 3, groups: 3, o_rank: 11 },
    { why: 'scaled frequencies, and an eps that counts', input: ODD_TABLE, eps: 0.25 },
    { why: 'more slots than rows, and a scale of its own', capacity: 4, scale: 1 },
    { why: 'quantized weights', hidden: 32, q_rank: 32, head_dim: 16, o_rank: 16, w_type: 'q8_0' },
    {
      why: 'a decode step on quantized weights',
      tokens: 1,
      hidden: 256,
      q_rank: 256,
      head_dim: 128,
      o_rank: 128,
      w_type: 'q4_k',
    },
    {
      why: "a decode step with DeepSeek-V4-Flash's heads and ranks, and a quarter of its groups",
      level: 'full',
      ...LATENT_ATTENTION,
      ...{ heads: 16, groups: 2, capacity: 700, w_type: 'q8_0' },
    },
  ];

  override readonly workload: Workload<Params> = {
    // One of the model's eight groups of heads, and then all.
    shapes: [{ ...LATENT_ATTENTION, heads: 8, groups: 1 }],
    large: [{ ...LATENT_ATTENTION, heads: 64, groups: 8, w_type: 'bf16' }],
  };

  override problem(given: Params): string | undefined {
    const { heads, groups, head_dim, rotary_dim } = given;
    if (heads % groups !== 0) return `heads (${heads}) must be a multiple of groups (${groups})`;
    const fits = rotary_dim % 2 === 0 && rotary_dim <= head_dim;
    return fits ? listProblem(given) : `rotary_dim (${rotary_dim}) must be even, and at most head_dim (${head_dim})`;
  }

  override repair(given: Params): Partial<Params> {
    const { w_type, groups } = given;
    const heads = roundUp(given.heads, groups);
    return changesTo(given, {
      hidden: inWholeBlocks(given.hidden, w_type),
      q_rank: inWholeBlocks(given.q_rank, w_type),
      heads,
      head_dim: inWholeBlocks(given.head_dim, w_type, heads / groups),
      rotary_dim: 2 * Math.floor(Math.min(given.rotary_dim, given.head_dim) / 2),
      o_rank: inWholeBlocks(given.o_rank, w_type, groups),
      capacity: listProblem(given) ? given.picks : given.capacity,
    });
  }

  override alongside(size: string, value: number): Partial<Params> {
    if (size === 'capacity') return { input: 'last_rows' };
    if (size === 'picks') return { capacity: value + 4 };
    // The last frequencies of theta's ladder hardly turn anything.
    return size === 'rotary_dim' ? { head_dim: value + 3, input: ODD_TABLE } : {};
  }

  protected override mixingWork({ tokens, heads, picks, head_dim }: Params): number {
    return 2 * tokens * heads * picks * head_dim;
  }

  protected wire(net: Net, inputs: BlockInputs<Operands>, given: Params): BlockStages<Operands> {
    const { positions, inv_freq, kv, indices, sinks, wo_a, wo_b } = inputs;
    const rotation = rotationOf({ ...TAIL_TURN, positions, inv_freq }, given.input);
    const { qr, qn, q } = latentQueries(net, inputs, given, rotation);
    const { attn, mid } = attendAndGroup(net, { q, kv, indices, sinks, wo_a }, given, rotation);
    return { qr, qn, q, attn, mid, out: net.linear('out', mid, wo_b) };
  }
}

const MISWIRINGS: Miswiring<Params>[] = [
  {
    name: 'latent-norm-unweighted',
    stage: 'qr',
    looksLike: 'the norm of the latent leaves out q_norm',
    rewire: changed('qr', { params: { has_weight: false } }),
  },
  {
    name: 'norm-before-projection',
    stage: 'qr',
    looksLike: 'x is normed before wq_a, instead of the latent after it',
    rewire: instead((net, value, params) => {
      const projected = net.linear('projected', net.norm('x_normed', value('x'), params), value('wq_a'));
      const weight = reshaped(value('q_norm'), [1, params.q_rank]);
      // The weight is f32 whatever the activations are, and the reference reads either.
      return net.combine('qr', projected, 'multiply', { ...weight, dtype: projected.dtype });
    }),
  },
  {
    name: 'head-norm-dropped',
    stage: 'qn',
    looksLike: 'the heads of the query are not normed',
    rewire: skipped('qn', 'q_b'),
  },
  {
    name: 'norm-across-heads',
    stage: 'qn',
    looksLike: 'one norm spans all heads, instead of one for each',
    rewire: instead((net, value, params) => {
      const { tokens, heads, head_dim } = params;
      const normed = net.norm('all_heads', reshaped(value('q_b'), [tokens, heads * head_dim]), params);
      return net.copy('qn', reshaped(normed, [tokens, heads, head_dim]));
    }),
  },
  {
    name: 'raw-latent-projected',
    stage: 'qn',
    looksLike: 'wq_b reads the latent from before its norm',
    rewire: changed('q_b', { inputs: { x: 'q_a' } }),
  },
  {
    name: 'rope-on-head',
    stage: 'q',
    looksLike: 'rope turns the first elements of a head instead of the last',
    rewire: together(
      changed('q', { params: { placement: 'head' } }),
      changed('unturned', { params: { placement: 'head' } }),
    ),
  },
  {
    name: 'unturned-query-attends',
    stage: 'attn',
    looksLike: 'attention is bound to qn, the query from before rope',
    rewire: changed('context', { inputs: { q: 'qn' } }),
  },
  {
    name: 'inverse-rope-dropped',
    stage: 'attn',
    looksLike: 'the output of attention is not turned back',
    rewire: skipped('unturned', 'context'),
  },
  {
    name: 'inverse-rope-forward',
    stage: 'attn',
    looksLike: 'the output of attention is turned forward again instead of back',
    rewire: changed('unturned', { params: { inverse: false } }),
  },
  {
    name: 'first-group-for-all',
    stage: 'mid',
    looksLike: "every group of wo_a reads the first group's heads",
    rewire: instead((net, value, { tokens, heads, head_dim, groups, o_rank }) => {
      const cols = (heads * head_dim) / groups;
      const walk = { sizes: [tokens, groups, cols], strides: [groups * cols, 0, 1] } as const;
      const first = net.gather({ name: 'first_group' }, value('unturned'), walk);
      return net.grouped('mid', first, value('wo_a'), groups, o_rank);
    }),
  },
  {
    name: 'groups-interleaved',
    stage: 'out',
    looksLike: 'wo_b reads mid as [o_rank, groups]',
    rewire: instead((net, value, { tokens, groups, o_rank }) => {
      const walk = { sizes: [tokens, o_rank, groups], strides: [groups * o_rank, 1, o_rank] } as const;
      const interleaved = net.gather({ name: 'interleaved' }, value('mid'), walk);
      return net.linear('out', interleaved, value('wo_b'));
    }),
  },
];

export const DEEPSEEK_V4_ATTENTION = new DeepseekV4Attention();
