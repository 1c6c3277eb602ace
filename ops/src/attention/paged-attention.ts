import type {
  FormulaCase,
  FormulaFamily,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
  Source,
  Workload,
} from '@opdiff/harness/spec';
import { arange, elements, roundUp, size, UNUSED } from '@opdiff/harness/spec';
import { CONTEXT, cacheShares, decodeAt, PAGES, QWEN_HEADS } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { AttentionSpec } from './attend.ts';
import { CAUSAL_CASES, causalAlongside, THIN, withCover } from './causal.cases.ts';
import { causalFaults, type RuleMistake } from './causal.faults.ts';
import {
  attendCausally,
  CAUSAL_HEADS,
  CAUSAL_SETTINGS,
  type Causal,
  causalFlops,
  causalLengths,
  causalWork,
  groupingProblem,
  lengthOf,
  positionsSeen,
  repairGrouping,
  spansOf,
} from './causal.ts';
import { drawCausal, type Profile, profileFamilies, profileFamily, UNIFORM } from './profiles.ts';

const lengths = causalLengths(
  ({ blocks = Infinity, table_len = Infinity, block_size = 1 }) => Math.min(blocks, table_len) * block_size,
);

type Params = FormulaParams<PagedAttention>;
type Inputs = FormulaInputs<PagedAttention>;
type Family = FormulaFamily<PagedAttention>;

export function usedBlocks(sizes: { cache_len?: number; tokens?: number; block_size?: number }): number {
  return Math.ceil(lengthOf(sizes) / (sizes.block_size ?? 1));
}

function rulesOf({ block_table, ...inputs }: Inputs, params: Params): Causal {
  const used = block_table.narrow(0, 0, usedBlocks(params));
  const read: Causal['read'] = (cache) =>
    cache.indexSelect(0, used).reshape(-1, params.kv_heads, params.head_dim).transpose(0, 1);
  return { ...inputs, scale: params.scale, span: spansOf(params), read };
}

export class PagedAttention extends AttentionSpec {
  readonly name = 'paged_attention';
  override readonly formula =
    'as attention with no sinks, where position s lives at [block_table[⌊s / block_size⌋], s % block_size]';
  readonly params = {
    tokens: lengths.tokens,
    ...CAUSAL_HEADS,
    block_size: size('positions in a block', { default: 4, drawUpTo: 33, typical: [16, 32] }),
    blocks: size('blocks in the pool', { default: (sizes) => usedBlocks(sizes) + 2, drawUpTo: 24 }),
    table_len: size('entries of the block table', { default: (sizes) => usedBlocks(sizes) + 1, drawUpTo: 24 }),
    cache_len: lengths.cache_len,
    ...CAUSAL_SETTINGS,
  };
  readonly inputs = {
    q: ['tokens', 'heads', 'head_dim'],
    cache_k: { shape: ['blocks', 'block_size', 'kv_heads', 'head_dim'], type: 'cache_type' },
    cache_v: { shape: ['blocks', 'block_size', 'kv_heads', 'head_dim'], type: 'cache_type' },
    block_table: { shape: ['table_len'], type: 'i32' },
  } as const;

  compute(inputs: Inputs, params: Params): FormulaTensor {
    return attendCausally(rulesOf(inputs, params));
  }

  override readonly families: Record<string, Family> = {
    ...withCover(
      profileFamilies((profile, params: Params, stream) => draw(profile, params, stream.permutation(params.blocks))),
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
  ];

  override readonly faults: FormulaFault<PagedAttention>[] = causalFaults(rulesOf, PAGING_MISTAKES);

  override readonly workload: Workload<Params> = {
    shapes: [{ ...QWEN_HEADS, ...decodeAt(CONTEXT), ...PAGES }],
    flops: causalFlops,
    shares: (params) => cacheShares(positionsSeen(params) / (params.blocks * params.block_size)),
  };

  override honestVariants = async () => (await import('./attend.honest.ts')).pagedVariants;

  override problem(params: Params): string | undefined {
    const used = usedBlocks(params);
    const short = (['blocks', 'table_len'] as const).find((name) => params[name] < used);
    if (short === undefined) return groupingProblem(params);
    return `cache_len + tokens positions fill ${used} blocks, but ${short} is ${params[short]}: raise ${short}`;
  }

  override repair(params: Params): Partial<Params> {
    const used = usedBlocks(params);
    // What was drawn becomes spare room, so that repaired pools and tables are not all exactly full.
    return {
      ...repairGrouping(params),
      ...(params.blocks < used && { blocks: used + (params.blocks % 4) }),
      ...(params.table_len < used && { table_len: used + (params.table_len % 4) }),
    };
  }

  override alongside(size: string, value: number): Partial<Params> {
    if (size === 'block_size') return { cache_len: value + 5 };
    const isFull = size === 'blocks' || size === 'table_len';
    return isFull ? { block_size: 1, tokens: 2, cache_len: value - 3 } : causalAlongside(size, value);
  }

  override work = causalWork;
}

const PAGING_MISTAKES: readonly RuleMistake<Params, Inputs>[] = [
  {
    name: 'table-ignored',
    class: 'index arithmetic',
    looksLike: 'entry i of the block table is taken to be block i',
    change: (params, _, inputs) => rulesOf({ ...inputs, block_table: arange(params.table_len) }, params),
  },
  {
    name: 'blocks-assumed-adjacent',
    class: 'index arithmetic',
    looksLike: 'only the first entry of the block table is read, and the blocks are taken to follow it',
    change(params, _, inputs) {
      const adjacent = arange(params.table_len).add(inputs.block_table.narrow(0, 0, 1));
      return rulesOf({ ...inputs, block_table: adjacent.remainder(params.blocks) }, params);
    },
  },
  {
    name: 'whole-last-block',
    class: 'tails',
    looksLike: 'the last query reads the whole of a partly filled block',
    change: ({ tokens, block_size }, { span }) => ({
      span(token) {
        const { first, last } = span(token);
        return { first, last: token === tokens - 1 ? roundUp(last + 1, block_size) - 1 : last };
      },
    }),
  },
  {
    name: 'window-in-whole-blocks',
    class: 'window',
    looksLike: 'the window starts at the start of its first block',
    change: ({ block_size }, { span }) => ({
      span(token) {
        const { first, last } = span(token);
        return { first: first - (first % block_size), last };
      },
    }),
  },
  {
    name: 'heads-outside-slots',
    class: 'strides',
    looksLike: 'a block is read as [kv_heads, block_size, head_dim]',
    change: ({ blocks, kv_heads, block_size, head_dim }, { read }) => ({
      read: (cache) => read(cache.reshape(blocks, kv_heads, block_size, head_dim).transpose(1, 2)),
    }),
  },
];

/** The positions fill the blocks in the given order. Slots of other blocks are at ∞, and later entries hold poison. */
export function pagingOf(order: Int32Array, params: Params): { block_table: Source; positionIn(slot: number): number } {
  const { block_size } = params;
  const used = order.subarray(0, usedBlocks(params));
  const entries = new Map(Array.from(used, (block, entry) => [block, entry]));
  return {
    block_table: elements((entry) => used[entry] ?? UNUSED),
    positionIn: (slot) => (entries.get(Math.floor(slot / block_size)) ?? Infinity) * block_size + (slot % block_size),
  };
}

function draw(profile: Profile, params: Params, order: Int32Array): ReturnType<Family['draw']> {
  const { block_table, positionIn } = pagingOf(order, params);
  return { ...drawCausal(profile, params, (row) => positionIn(Math.floor(row / params.kv_heads))), block_table };
}

function inBlocks(about: string, blockOf: (entry: number, blocks: number, used: number) => number): Family {
  return profileFamily({ ...UNIFORM, about }, (profile, params: Params) => {
    const order = Int32Array.from({ length: params.blocks }, (_, entry) =>
      blockOf(entry, params.blocks, usedBlocks(params)),
    );
    return draw(profile, params, order);
  });
}

export const PAGED_ATTENTION = new PagedAttention();
