import type { EdgeCase, Family, OperandTable, ParamsOf, Stream, Workload } from '@opdiff/harness/spec';
import { CONVENTIONS, elements, roundUp, size, UNUSED, uniform } from '@opdiff/harness/spec';
import { SCORE_SCALE } from '../attention/attend.ts';
import { type BlockInputs, BlockSpec, type BlockStages } from './block-spec.ts';
import { DEEPSEEK_MISWIRINGS } from './deepseek-v4-attention.faults.ts';
import { attendAndGroup, latentQueries, TAIL_TURN } from './deepseek-v4-attention.wiring.ts';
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
  perToken,
  read,
  rotationOf,
  stage,
} from './parts.ts';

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
};
export type Params = ParamsOf<typeof params>;

const perHead = ({ tokens, heads, head_dim }: Params): Record<string, number> => ({ tokens, heads, head_dim });

const operands = {
  x: read('act_type', perToken),
  wq_a: read('w_type', ({ q_rank, hidden }: Params) => ({ q_rank, hidden })),
  q_norm: read('f32', ({ q_rank }: Params) => ({ q_rank })),
  wq_b: read('w_type', ({ heads, head_dim, q_rank }: Params) => ({ heads, head_dim, q_rank })),
  positions: read('i32', ({ tokens }: Params) => ({ tokens })),
  inv_freq: read('f32', ({ rotary_dim }: Params) => ({ 'rotary_dim / 2': rotary_dim / 2 })),
  kv: read('cache_type', ({ capacity, head_dim }: Params) => ({ capacity, head_dim })),
  indices: read('i32', ({ tokens, picks }: Params) => ({ tokens, picks })),
  sinks: read('f32', ({ heads }: Params) => ({ heads })),
  wo_a: read('w_type', ({ groups, o_rank, heads, head_dim }: Params) => ({
    groups,
    o_rank,
    'heads · head_dim / groups': (heads * head_dim) / groups,
  })),
  wo_b: read('w_type', ({ hidden, groups, o_rank }: Params) => ({ hidden, 'groups · o_rank': groups * o_rank })),
  qr: stage('act_type', ({ tokens, q_rank }: Params) => ({ tokens, q_rank })),
  qn: stage('act_type', perHead),
  q: stage('act_type', perHead),
  attn: stage('act_type', perHead),
  mid: stage('act_type', ({ tokens, groups, o_rank }: Params) => ({ tokens, groups, o_rank })),
  out: { access: 'write', type: 'act_type', shape: perToken },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

const EMPTY = -1;

/** Each token lists rows in no order, with its second slot empty. */
function lists({ tokens, picks, capacity }: Params, stream: Stream): number[] {
  return Array.from({ length: tokens }, (_, token) => {
    const rows = stream.fork(`${token}`).permutation(capacity);
    return Array.from({ length: picks }, (_, slot) => (slot === 1 ? EMPTY : (rows[slot] ?? EMPTY)));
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
  readonly miswirings = DEEPSEEK_MISWIRINGS;
  override readonly faults = this.wiringFaults();

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: family('consecutive positions; rows that no token lists hold poison'),
    [ODD_TABLE]: family('the same, with frequencies that follow no theta'),
    last_rows: family('every token lists the last rows', lastRows),
  };

  readonly cases: EdgeCase<Params>[] = [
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
      ...{ tokens: 1, hidden: 4096, q_rank: 1024, heads: 16, head_dim: 512, rotary_dim: 64, groups: 2, o_rank: 1024 },
      ...{ capacity: 700, picks: 640, w_type: 'q8_0' },
    },
  ];

  override readonly workload: Workload<Params> = {
    // One of the model's eight groups of heads, and then all.
    shapes: [{ ...LATENT_ATTENTION, heads: 8, groups: 1 }],
    large: [{ ...LATENT_ATTENTION, heads: 64, groups: 8, w_type: 'bf16' }],
  };

  override problem({ heads, groups, head_dim, rotary_dim }: Params): string | undefined {
    if (heads % groups !== 0) return `heads (${heads}) must be a multiple of groups (${groups})`;
    const fits = rotary_dim % 2 === 0 && rotary_dim <= head_dim;
    return fits ? undefined : `rotary_dim (${rotary_dim}) must be even, and at most head_dim (${head_dim})`;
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

export const DEEPSEEK_V4_ATTENTION = new DeepseekV4Attention();
