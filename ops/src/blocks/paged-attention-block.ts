import type { EdgeCase, Family, OperandTable, ParamsOf, Workload } from '@opdiff/harness/spec';
import { CONVENTIONS, elements, roundUp, size, UNUSED } from '@opdiff/harness/spec';
import { SCORE_SCALE } from '../attention/attend.ts';
import { CAUSAL_SETTINGS, groupingProblem, positionsSeen } from '../attention/causal.ts';
import { PAGED_ATTENTION } from '../attention/paged-attention.ts';
import { CONTEXT, cacheShares, decodeAt, PAGES, QWEN_HEADS } from '../bench-sizes.ts';
import { PAGED_KV_WRITE } from '../movement/paged-kv-write.ts';
import { POSITION_MAP } from '../movement/position-map.ts';
import { type BlockInputs, BlockSpec, type BlockStages } from './block-spec.ts';
import type { Net } from './net.ts';
import { PAGED_MISWIRINGS } from './paged-attention-block.faults.ts';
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

function usedBlocks({ cache_len, tokens, block_size }: Readonly<Record<string, unknown>>): number {
  return Math.ceil((Number(cache_len) + Number(tokens)) / Number(block_size));
}

const params = {
  ...BLOCK_SIZES,
  heads: size('query heads; a multiple of kv_heads', { default: ({ kv_heads = 2 }) => 2 * kv_heads, drawUpTo: 4 }),
  kv_heads: size('heads of the cache', { default: ({ heads = 4 }) => (heads % 2 === 0 ? 2 : 1), drawUpTo: 2 }),
  head_dim: size('elements of a head, all of which turn', { default: 8, min: MIN_WIDTH, drawUpTo: 16 }),
  block_size: size('positions in a block', { default: 4, drawUpTo: 16 }),
  blocks: size('blocks in the pool', { default: (sizes) => usedBlocks(sizes) + 2, drawUpTo: 6 }),
  table_len: size('entries of the block table', { default: (sizes) => usedBlocks(sizes) + 1, drawUpTo: 6 }),
  cache_len: size('positions before the first token', { default: 7, min: 0, drawUpTo: 17, varying: true }),
  window: { ...CAUSAL_SETTINGS.window, default: 6, drawUpTo: 9 },
  eps: NORM_EPS,
  scale: SCORE_SCALE,
  cache_type: CONVENTIONS.cache_type,
  ...BLOCK_CONVENTIONS,
};
export type Params = ParamsOf<typeof params>;
type Axes = Record<string, number>;

const perHead = ({ tokens, heads, head_dim }: Params): Axes => ({ tokens, heads, head_dim });
const perKvHead = ({ tokens, kv_heads, head_dim }: Params): Axes => ({ tokens, kv_heads, head_dim });
const kvMatrix = read('w_type', ({ kv_heads, head_dim, hidden }: Params) => ({ kv_heads, head_dim, hidden }));
const headNorm = read('f32', ({ head_dim }: Params) => ({ head_dim }));
const cache = {
  access: 'update',
  type: 'cache_type',
  shape: ({ blocks, block_size, kv_heads, head_dim }: Params): Axes => ({ blocks, block_size, kv_heads, head_dim }),
} as const;

const operands = {
  x: read('act_type', perToken),
  norm: read('f32', ({ hidden }: Params) => ({ hidden })),
  wq: read('w_type', ({ heads, head_dim, hidden }: Params) => ({ heads, head_dim, hidden })),
  wk: kvMatrix,
  wv: kvMatrix,
  q_norm: headNorm,
  k_norm: headNorm,
  inv_freq: read('f32', ({ head_dim }: Params) => ({ 'head_dim / 2': head_dim / 2 })),
  block_table: read('i32', ({ table_len }: Params) => ({ table_len })),
  wo: read('w_type', ({ hidden, heads, head_dim }: Params) => ({ hidden, 'heads · head_dim': heads * head_dim })),
  xn: stage('act_type', perToken),
  qn: stage('act_type', perHead),
  kn: stage('act_type', perKvHead),
  v: stage('act_type', perKvHead),
  q: stage('act_type', perHead),
  k: stage('act_type', perKvHead),
  cache_k: cache,
  cache_v: cache,
  attn: stage('act_type', perHead),
  out: { access: 'write', type: 'act_type', shape: perToken },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

const WEIGHTS = {
  norm: NORM_WEIGHT,
  wq: MATRIX,
  wk: MATRIX,
  wv: MATRIX,
  q_norm: NORM_WEIGHT,
  k_norm: NORM_WEIGHT,
  wo: MATRIX,
};
const BF16 = { w_type: 'bf16', act_type: 'bf16', cache_type: 'bf16' } as const;

/** Only the positions before the first token hold values. The new ones land on poison. */
function family(about: string, firstHeld: (params: Params) => number = () => 0): Family<Params, Operands> {
  return {
    about,
    draw(given, stream) {
      const { block_size, kv_heads, head_dim, cache_len } = given;
      const table = stream.permutation(given.blocks).subarray(0, usedBlocks(given));
      const entries = new Map(Array.from(table, (block, entry) => [block, entry]));
      const past = elements((index, own) => {
        const slot = Math.floor(index / (kv_heads * head_dim));
        const position = (entries.get(Math.floor(slot / block_size)) ?? Infinity) * block_size + (slot % block_size);
        return position >= firstHeld(given) && position < cache_len ? own.uniform(index, -2, 2) : UNUSED;
      });
      const block_table = elements((entry) => table[entry] ?? UNUSED);
      const inv_freq = frequencyTable(head_dim, given.input);
      return { x: ACTIVATIONS, ...WEIGHTS, inv_freq, block_table, cache_k: past, cache_v: past };
    },
  };
}

export class PagedAttentionBlock extends BlockSpec<typeof params, Operands> {
  readonly name = 'paged_attention_block';
  readonly formula = [
    'xn     = rms_norm(x, norm)',
    'qn, kn = rms_norm(wq · xn, q_norm), rms_norm(wk · xn, k_norm), for each head',
    'v      = wv · xn',
    'q, k   = rope(qn), rope(kn), in halves, at the positions from cache_len on',
    'cache_k, cache_v = paged_kv_write(k, v, block_table)',
    'attn   = paged_attention(q, cache_k, cache_v, block_table)',
    'out    = wo · attn',
  ].join('\n');
  readonly params = params;
  readonly operands = operands;
  readonly weights = [...Object.keys(WEIGHTS), 'inv_freq'];
  readonly programConventions = { w_type: ['bf16'], act_type: ['bf16', 'f32'], cache_type: ['bf16'] };
  readonly miswirings = PAGED_MISWIRINGS;
  override readonly faults = this.wiringFaults();

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: family('blocks out of order; slots from cache_len on, and free blocks, hold poison'),
    [ODD_TABLE]: family('the same, with frequencies that follow no theta'),
    windowed: family('positions before the window hold poison too', ({ cache_len, window }) =>
      window === 0 ? 0 : cache_len - window + 1,
    ),
  };

  readonly cases: EdgeCase<Params>[] = [
    { why: 'a decode step that opens a block', tokens: 1, cache_len: 8 },
    { why: 'a prompt into an empty cache, with no window', tokens: 5, cache_len: 0, window: 0 },
    { why: 'scaled frequencies, and an eps and a scale that count', input: ODD_TABLE, eps: 0.25, scale: 1 },
    { why: 'rows before the window must not matter', cache_len: 14, input: 'windowed', poison: 'nan' },
    { why: 'all in bf16, in blocks of 16', ...BF16, block_size: 16, cache_len: 15 },
    {
      why: 'a real layer, past its window',
      level: 'full',
      ...BF16,
      ...{ tokens: 2, hidden: 2816, heads: 16, kv_heads: 8, head_dim: 256 },
      ...{ block_size: 16, cache_len: 1039, window: 1024, scale: 1 / 16 },
    },
  ];

  override readonly workload: Workload<Params> = {
    shapes: [{ hidden: 1024, ...QWEN_HEADS, ...decodeAt(CONTEXT), ...PAGES, window: 0 }],
    shares: (params) => cacheShares(positionsSeen(params) / (params.blocks * params.block_size)),
  };

  override problem(given: Params): string | undefined {
    if (given.head_dim % 2 !== 0) return `head_dim must be even, because elements turn in pairs, not ${given.head_dim}`;
    const used = usedBlocks(given);
    const short = (['blocks', 'table_len'] as const).find((name) => given[name] < used);
    return short ? `cache_len + tokens positions fill ${used} blocks: raise ${short}` : groupingProblem(given);
  }

  override repair(given: Params): Partial<Params> {
    const heads = roundUp(given.heads, given.kv_heads);
    return changesTo(given, {
      hidden: inWholeBlocks(given.hidden, given.w_type),
      heads,
      head_dim: roundUp(inWholeBlocks(given.head_dim, given.w_type, heads), 2),
      blocks: Math.max(given.blocks, usedBlocks(given)),
      table_len: Math.max(given.table_len, usedBlocks(given)),
    });
  }

  override alongside(size: string, value: number): Partial<Params> {
    if (size === 'block_size') return { cache_len: value - 2, tokens: 3 };
    if (size === 'window') return { cache_len: value + 40, input: 'windowed' };
    if (size === 'cache_len') return { window: 0 };
    const isFull = size === 'blocks' || size === 'table_len';
    return isFull ? { block_size: 1, tokens: 2, cache_len: value - 2, window: 0 } : {};
  }

  protected override mixingWork({ tokens, heads, head_dim, cache_len, window }: Params): number {
    return 2 * tokens * heads * Math.min(cache_len + tokens, window || Infinity) * head_dim;
  }

  protected wire(net: Net, inputs: BlockInputs<Operands>, given: Params): BlockStages<Operands> {
    const { tokens, heads, kv_heads, head_dim, block_size, blocks, table_len, cache_len, window, scale } = given;
    const { inv_freq, block_table } = inputs;
    const positions = net.call(POSITION_MAP, { tokens, cache_len }, {}, { y: 'positions' }).y;
    const rotation = rotationOf({ pairing: 'half', placement: 'head', positions, inv_freq }, given.input);

    const xn = net.norm('xn', inputs.x, given, inputs.norm);
    const qn = net.norm('qn', net.linear('q_proj', xn, inputs.wq, [heads, head_dim]), given, inputs.q_norm);
    const kn = net.norm('kn', net.linear('k_proj', xn, inputs.wk, [kv_heads, head_dim]), given, inputs.k_norm);
    const v = net.linear('v', xn, inputs.wv, [kv_heads, head_dim]);
    const q = net.rope('q', qn, rotation);
    const k = net.rope('k', kn, rotation);

    const paging = { kv_heads, head_dim, block_size, blocks, table_len, cache_len };
    const caches = net.call(
      PAGED_KV_WRITE,
      { new_tokens: tokens, ...paging },
      { cache_k: inputs.cache_k, cache_v: inputs.cache_v, new_k: k, new_v: v, block_table },
      { cache_k: 'cache_k', cache_v: 'cache_v' },
    );
    const attending = { tokens, heads, ...paging, window, scale };
    const attn = net.call(PAGED_ATTENTION, attending, { q, ...caches, block_table }, { y: 'attn' }).y;
    return { xn, qn, kn, v, q, k, ...caches, attn, out: net.linear('out', attn, inputs.wo) };
  }
}

export const PAGED_ATTENTION_BLOCK = new PagedAttentionBlock();
