import type {
  FormulaCase,
  FormulaFamily,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  Stream,
  Workload,
} from '@opdiff/harness/spec';
import { CONVENTIONS, size } from '@opdiff/harness/spec';
import { CONTEXT, cacheShares, decodeAt, PAGES, QWEN_HEADS } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { PER_SEQUENCE_INPUT, paddingOf, SEQ_STARTS_INPUT, SEQUENCE_PARAMS } from '../sequences.ts';
import type { Attended } from './attend.ts';
import { drawSequences } from './batch.ts';
import { CACHE_MISREADINGS } from './cache.faults.ts';
import { CAUSAL_CASES, causalAlongside, THIN } from './causal.cases.ts';
import { causalFamilies, drawCausal } from './causal.draw.ts';
import { causalFaults } from './causal.faults.ts';
import { attendCausally } from './causal.formula.ts';
import {
  CAUSAL_HEADS,
  CAUSAL_SETTINGS,
  CausalSpec,
  causalFlops,
  causalLengths,
  causalProblem,
  positionsSeen,
  type Reach,
  repairCausal,
} from './causal.ts';
import { BATCH_CASES, MIXED_CASES, OPTION_CASES } from './options.cases.ts';
import { OPTION_MISTAKES } from './options.faults.ts';
import { OPTION_INPUTS, OPTIONS_FORMULA, valueAxis } from './options.ts';
import { BATCH_MISTAKES, PAGING_MISTAKES } from './paging.faults.ts';
import { type Pages, pagedRules, pagingOf, pooledBlocks, usedBlocks } from './paging.ts';
import { type Profile, profileFamily, UNIFORM } from './profiles.ts';

const lengths = causalLengths(
  ({ blocks = Infinity, table_len = Infinity, block_size = 1 }) => Math.min(blocks, table_len) * block_size,
);

type Params = FormulaParams<PagedAttention>;
type Family = FormulaFamily<PagedAttention>;

function valuesShape(params: Params): Record<string, number> {
  const { blocks, block_size, kv_heads } = params;
  return { blocks, block_size, kv_heads, ...valueAxis(params) };
}

function tableShape({ batched, seqs, table_len }: Params): Record<string, number> {
  return batched ? { seqs, table_len } : { table_len };
}

export class PagedAttention extends CausalSpec {
  readonly name = 'paged_attention';
  override readonly formula = [
    'as attention with no sinks, where position s lives at [block_table[⌊s / block_size⌋], s % block_size]',
    ...OPTIONS_FORMULA,
    'If batched, sequence i has the row block_table[i], and cache_lens[i] ≤ cache_len positions before its first token. A column of the mask is a position in the sequence of its token',
  ].join('\n');
  readonly params = {
    tokens: lengths.tokens,
    ...CAUSAL_HEADS,
    block_size: size('positions in a block', { default: 4, drawUpTo: 33, typical: [16, 32] }),
    blocks: size('blocks in the pool', { default: (sizes) => pooledBlocks(sizes) + 2, drawUpTo: 24 }),
    table_len: size('entries of the block table', { default: (sizes) => usedBlocks(sizes) + 1, drawUpTo: 24 }),
    cache_len: lengths.cache_len,
    ...CAUSAL_SETTINGS,
    strided: CONVENTIONS.strided,
    ...SEQUENCE_PARAMS,
  };
  readonly inputs = {
    q: ['tokens', 'heads', 'head_dim'],
    cache_k: { shape: ['blocks', 'block_size', 'kv_heads', 'head_dim'], type: 'cache_type', padded: false },
    cache_v: { shape: valuesShape, type: 'cache_type', padded: false },
    block_table: { shape: tableShape, type: 'i32', padded: false },
    seq_starts: SEQ_STARTS_INPUT,
    cache_lens: PER_SEQUENCE_INPUT,
    ...OPTION_INPUTS,
  } as const;

  compute(inputs: FormulaInputs<PagedAttention>, params: Params): Attended {
    return attendCausally(pagedRules(inputs, params));
  }

  override unjudgedFrom = paddingOf('y', 'lse');

  override readonly families: Record<string, Family> = {
    ...causalFamilies((profile, params: Params, stream) =>
      draw(profile, params, stream, stream.permutation(params.blocks)),
    ),
    from_block_1: inBlocks('the table counts up from block 1', (entry, blocks) => (entry + 1) % blocks),
    descending: inBlocks(
      'the table counts down to block 0',
      (entry, blocks, used) => (blocks + used - 1 - entry) % blocks,
    ),
  };

  override readonly cases: FormulaCase<PagedAttention>[] = [
    ...CAUSAL_CASES,
    { why: 'block 0 is not in use', head_dim: 8, block_size: 16, cache_len: 36, input: 'from_block_1' },
    { why: 'block 0 is in use, and comes last', head_dim: 8, input: 'descending' },
    ...each({ why: 'positions around one block', ...THIN, tokens: 1, block_size: 16, cache_len: [14, 15, 16] }),
    { why: 'pages of 256 rows', ...THIN, tokens: 2, block_size: 256, cache_len: 700 },
    { why: 'a block for each position', ...THIN, block_size: 1 },
    { why: 'the pool and the table are exactly full', ...THIN, block_size: 8, cache_len: 13, blocks: 2, table_len: 2 },
    { why: 'queries cross blocks of an odd size', ...THIN, tokens: 9, block_size: 7, cache_len: 12 },
    {
      why: 'a window across three blocks, from the middle of one',
      ...THIN,
      block_size: 16,
      cache_len: 50,
      window: 25,
      input: 'marked',
    },
    {
      why: 'NaN in the tail of the last block, and in other blocks',
      ...THIN,
      block_size: 32,
      cache_len: 40,
      blocks: 9,
      table_len: 8,
      poison: 'nan',
    },
    {
      why: 'large blocks at a long context',
      level: 'full',
      tokens: 1,
      heads: 8,
      kv_heads: 2,
      head_dim: 128,
      block_size: 256,
      cache_len: 5000,
    },
    ...OPTION_CASES,
    ...BATCH_CASES,
  ];

  override readonly mixedCases: FormulaCase<PagedAttention>[] = MIXED_CASES;

  override readonly faults: FormulaFault<PagedAttention>[] = [
    ...causalFaults(pagedRules, PAGING_MISTAKES, [], [...OPTION_MISTAKES, ...BATCH_MISTAKES]),
    ...CACHE_MISREADINGS,
  ];

  override readonly workload: Workload<Params> = {
    shapes: [{ ...QWEN_HEADS, ...decodeAt(CONTEXT), ...PAGES }],
    flops: causalFlops,
    shares: (params) => cacheShares(positionsSeen(params) / (params.blocks * params.block_size)),
  };

  override honestVariants = async () => (await import('./attend.honest.ts')).pagedVariants;

  override problem(params: Reach & Pages): string | undefined {
    const { blocks, table_len, batched } = params;
    const [used, pooled] = [usedBlocks(params), pooledBlocks(params)];
    if (blocks < pooled) {
      const filling = batched ? 'the sequences may' : 'cache_len + tokens positions';
      return `${filling} fill ${pooled} blocks, but blocks is ${blocks}: raise blocks`;
    }
    if (table_len >= used) return causalProblem(params);
    return `cache_len + tokens positions fill ${used} blocks, but table_len is ${table_len}: raise table_len`;
  }

  override repair(params: Params): Partial<Params> {
    const [used, pooled] = [usedBlocks(params), pooledBlocks(params)];
    // What was drawn becomes spare room, so that repaired pools and tables are not all exactly full.
    return {
      ...repairCausal(params),
      ...(params.blocks < pooled && { blocks: pooled + (params.blocks % 4) }),
      ...(params.table_len < used && { table_len: used + (params.table_len % 4) }),
    };
  }

  override alongside(size: string, value: number): Partial<Params> {
    if (size === 'block_size') return { cache_len: value + 5 };
    // The table has a row for each sequence, as long as all the tokens need.
    if (size === 'seqs') return { tokens: Math.min(value, MOST_DECODES), split: 'decodes' };
    const isFull = size === 'blocks' || size === 'table_len';
    return isFull ? { block_size: 1, tokens: 2, cache_len: value - 3 } : causalAlongside(size, value);
  }
}

const MOST_DECODES = 35;

function draw(profile: Profile, params: Params, stream: Stream, order: Int32Array): ReturnType<Family['draw']> {
  const sequences = drawSequences(params, stream);
  const { block_table, heldIn } = pagingOf(order, params, sequences);
  return {
    ...drawCausal(profile, params, stream, sequences, (row) => heldIn(Math.floor(row / params.kv_heads))),
    block_table,
    seq_starts: [0, ...sequences.map(({ end }) => end)],
    cache_lens: sequences.map(({ past }) => past),
  };
}

function inBlocks(about: string, blockOf: (entry: number, blocks: number, used: number) => number): Family {
  return profileFamily({ ...UNIFORM, about }, (profile, params: Params, stream) => {
    const order = Int32Array.from({ length: params.blocks }, (_, entry) =>
      blockOf(entry, params.blocks, usedBlocks(params)),
    );
    return draw(profile, params, stream, order);
  });
}

export const PAGED_ATTENTION = new PagedAttention();
