import type { EdgeCase, Family, OperandTable, ParamsOf, Workload } from '@opdiff/harness/spec';
import { CONVENTIONS, elements, roundUp, size, UNUSED } from '@opdiff/harness/spec';
import { SCORE_SCALE } from '../attention/attend.ts';
import { CAUSAL_SETTINGS, causalWork, positionsSeen } from '../attention/causal.ts';
import { PAGED_ATTENTION } from '../attention/paged-attention.ts';
import { pagingOf, usedBlocks } from '../attention/paging.ts';
import { CONTEXT, cacheShares, decodeAt, PAGES, QWEN_HEADS } from '../bench-sizes.ts';
import { PAGED_KV_WRITE } from '../movement/paged-kv-write.ts';
import { POSITION_MAP } from '../movement/position-map.ts';
import { type BlockInputs, BlockSpec, type BlockStages } from './block-spec.ts';
import { changed, type Miswiring, skipped, together } from './miswiring.ts';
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
import { DECODE_GAIN_CASE, GAIN_CASE, SWEEP_CASE, TOKEN_SWEEP_CASE, withProbes } from './probes.ts';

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
type Params = ParamsOf<typeof params>;

const kvMatrix = operand('read', 'w_type', ['kv_heads', 'head_dim', 'hidden']);
const headNorm = operand('read', 'f32', ['head_dim']);
const cache = operand('update', 'cache_type', ['blocks', 'block_size', 'kv_heads', 'head_dim']);

const operands = {
  x: operand('read', 'act_type', ['tokens', 'hidden']),
  norm: operand('read', 'f32', ['hidden']),
  wq: operand('read', 'w_type', ['heads', 'head_dim', 'hidden']),
  wk: kvMatrix,
  wv: kvMatrix,
  q_norm: headNorm,
  k_norm: headNorm,
  inv_freq: operand('read', 'f32', ({ head_dim }: Params) => ({ 'head_dim / 2': head_dim / 2 })),
  block_table: operand('read', 'i32', ['table_len']),
  wo: operand('read', 'w_type', ({ hidden, heads, head_dim }: Params) => ({
    hidden,
    'heads · head_dim': heads * head_dim,
  })),
  xn: stage(['tokens', 'hidden']),
  qn: stage(['tokens', 'heads', 'head_dim']),
  kn: stage(['tokens', 'kv_heads', 'head_dim']),
  v: stage(['tokens', 'kv_heads', 'head_dim']),
  q: stage(['tokens', 'heads', 'head_dim']),
  k: stage(['tokens', 'kv_heads', 'head_dim']),
  cache_k: cache,
  cache_v: cache,
  attn: stage(['tokens', 'heads', 'head_dim']),
  out: operand('write', 'act_type', ['tokens', 'hidden']),
} satisfies OperandTable<Params>;
type Operands = typeof operands;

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
      const { kv_heads, head_dim, cache_len } = given;
      const { block_table, heldIn } = pagingOf(stream.permutation(given.blocks), given);
      const past = elements((index, own) => {
        const { position } = heldIn(Math.floor(index / (kv_heads * head_dim)));
        return position >= firstHeld(given) && position < cache_len ? own.uniform(index, -2, 2) : UNUSED;
      });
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
  readonly miswirings = MISWIRINGS;
  override readonly faults = this.wiringFaults();

  readonly families: Record<string, Family<Params, Operands>> = withProbes({
    uniform: family('blocks out of order; slots from cache_len on, and free blocks, hold poison'),
    [ODD_TABLE]: family('the same, with frequencies that follow no theta'),
    windowed: family('positions before the window hold poison too', ({ cache_len, window }) =>
      window === 0 ? 0 : cache_len - window + 1,
    ),
  });

  readonly cases: EdgeCase<Params>[] = [
    GAIN_CASE,
    { ...DECODE_GAIN_CASE, heads: 8, head_dim: 64 },
    TOKEN_SWEEP_CASE,
    { ...SWEEP_CASE, heads: 16, kv_heads: 8, head_dim: 128, cache_len: 0 },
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
    return PAGED_ATTENTION.problem(given);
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

  protected override mixingWork = causalWork;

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

const MISWIRINGS: Miswiring<Params>[] = [
  {
    name: 'norm-adds-one',
    stage: 'xn',
    looksLike: 'the input norm scales by 1 + weight, as in Gemma',
    rewire: changed('xn', { params: { weight_offset: 1 } }),
  },
  {
    name: 'norm-weights-swapped',
    stage: 'qn',
    looksLike: 'q_norm and k_norm change places',
    rewire: together(changed('qn', { inputs: { weight: 'k_norm' } }), changed('kn', { inputs: { weight: 'q_norm' } })),
  },
  { name: 'key-norm-dropped', stage: 'kn', looksLike: 'the keys are not normed', rewire: skipped('kn', 'k_proj') },
  {
    name: 'positions-from-zero',
    stage: 'q',
    looksLike: 'rope counts positions from 0 instead of from cache_len',
    rewire: changed('positions', { params: { cache_len: 0 } }),
  },
  {
    name: 'raw-input-projected',
    stage: 'v',
    looksLike: 'wv is bound to x from before the input norm',
    rewire: changed('v', { inputs: { x: 'x' } }),
  },
  {
    name: 'unturned-keys-cached',
    stage: 'cache_k',
    looksLike: 'the keys are cached from before rope',
    rewire: changed('cache_k', { inputs: { new_k: 'kn' } }),
  },
  {
    name: 'caches-swapped',
    stage: 'attn',
    looksLike: 'attention is bound to the values as its keys, and to the keys as its values',
    rewire: changed('attn', { inputs: { cache_k: 'cache_v', cache_v: 'cache_k' } }),
  },
  {
    name: 'window-not-passed',
    stage: 'attn',
    looksLike: 'attention is not given the window',
    rewire: changed('attn', { params: { window: 0 } }),
  },
  {
    name: 'query-projected',
    stage: 'out',
    looksLike: 'wo is bound to q, as when attention was meant to write over it',
    rewire: changed('out', { inputs: { x: 'q' } }),
  },
];

export const PAGED_ATTENTION_BLOCK = new PagedAttentionBlock();
