import type {
  Arithmetic,
  EdgeCase,
  Family,
  FaultOf,
  InputsOf,
  OperandTable,
  OutputsOf,
  ParamsOf,
  Workload,
} from '@opdiff/harness/spec';
import { elements, OpSpec, roundUp, size, UNUSED, valuesOf } from '@opdiff/harness/spec';
import { CONTEXT, cacheShares, decodeAt, PAGES, QWEN_HEADS } from '../bench-sizes.ts';
import { ATTENTION_MISTAKES, attentionFaults } from './attend.faults.ts';
import { ATTENTION_BOUND, attend, type Lookup } from './attend.ts';
import { CAUSAL_CASES, THIN } from './causal.cases.ts';
import { causalMistakes } from './causal.faults.ts';
import {
  CAUSAL_HEADS,
  CAUSAL_SETTINGS,
  type CausalRules,
  causalFlops,
  causalLengths,
  causalRows,
  causalRules,
  causalWork,
  groupingProblem,
  lastSpan,
  lengthOf,
  positionsSeen,
  repairGrouping,
} from './causal.ts';
import { PAGING_MISTAKES, throughTable } from './paged-attention.faults.ts';
import { keys, type Profile, profileFamilies, profileFamily, queries, UNIFORM, values } from './profiles.ts';

const lengths = causalLengths(
  ({ blocks = Infinity, table_len = Infinity, block_size = 1 }) => Math.min(blocks, table_len) * block_size,
);

const params = {
  tokens: lengths.tokens,
  ...CAUSAL_HEADS,
  block_size: size('positions in a block', { default: 4, drawUpTo: 33, typical: [16, 32] }),
  blocks: size('blocks in the pool', { default: (sizes) => usedBlocks(sizes) + 2, drawUpTo: 24 }),
  table_len: size('entries of the block table', { default: (sizes) => usedBlocks(sizes) + 1, drawUpTo: 24 }),
  cache_len: lengths.cache_len,
  ...CAUSAL_SETTINGS,
};
export type Params = ParamsOf<typeof params>;

const operands = {
  q: { access: 'read', type: 'act_type', shape: ({ tokens, heads, head_dim }) => ({ tokens, heads, head_dim }) },
  cache_k: {
    access: 'read',
    type: 'cache_type',
    shape: ({ blocks, block_size, kv_heads, head_dim }) => ({ blocks, block_size, kv_heads, head_dim }),
  },
  cache_v: {
    access: 'read',
    type: 'cache_type',
    shape: ({ blocks, block_size, kv_heads, head_dim }) => ({ blocks, block_size, kv_heads, head_dim }),
  },
  block_table: { access: 'read', type: 'i32', shape: ({ table_len }) => ({ table_len }) },
  y: { access: 'write', type: 'act_type', shape: ({ tokens, heads, head_dim }) => ({ tokens, heads, head_dim }) },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

function usedBlocks(sizes: { cache_len?: number; tokens?: number; block_size?: number }): number {
  return Math.ceil(lengthOf(sizes) / (sizes.block_size ?? 1));
}

function rulesOf(params: Params, { block_table }: InputsOf<Operands>): CausalRules {
  return causalRules(
    params,
    throughTable(params, (entry) => block_table.data[entry]),
  );
}

function lookupOf(inputs: InputsOf<Operands>, params: Params): Lookup {
  return {
    ...params,
    q: valuesOf(inputs.q),
    keys: valuesOf(inputs.cache_k),
    values: valuesOf(inputs.cache_v),
    rowsOf: causalRows(rulesOf(params, inputs)),
    sinkOf: () => -Infinity,
  };
}

/** The positions fill the blocks in the given order. All other blocks and table entries must not matter. */
function draw(profile: Profile, params: Params, order: Int32Array): ReturnType<Family<Params, Operands>['draw']> {
  const { block_size, kv_heads } = params;
  const used = order.subarray(0, usedBlocks(params));
  const entries = new Map(Array.from(used, (block, entry) => [block, entry]));
  const span = lastSpan(params);
  const positionOf = (row: number): number => {
    const slot = Math.floor(row / kv_heads);
    const position = (entries.get(Math.floor(slot / block_size)) ?? Infinity) * block_size + (slot % block_size);
    return position <= span.last ? position : -1;
  };
  const plan = { ...params, span, positionOf };
  const block_table = elements((entry) => used[entry] ?? UNUSED);
  return { q: queries(profile, params), cache_k: keys(profile, plan), cache_v: values(profile, plan), block_table };
}

function inBlocks(
  about: string,
  blockOf: (entry: number, blocks: number, used: number) => number,
): Family<Params, Operands> {
  return profileFamily({ ...UNIFORM, about }, (profile, params: Params) => {
    const order = Int32Array.from({ length: params.blocks }, (_, entry) =>
      blockOf(entry, params.blocks, usedBlocks(params)),
    );
    return draw(profile, params, order);
  });
}

export class PagedAttention extends OpSpec<typeof params, Operands> {
  readonly name = 'paged_attention';
  readonly formula =
    'as attention with no sinks, where position s lives at [block_table[⌊s / block_size⌋], s % block_size]';
  readonly bound = ATTENTION_BOUND;
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = {
    ...profileFamilies<Params, Operands>((profile, params, stream) =>
      draw(profile, params, stream.permutation(params.blocks)),
    ),
    from_block_1: inBlocks('the table counts up from block 1', (entry, blocks) => (entry + 1) % blocks),
    descending: inBlocks(
      'the table counts down to block 0',
      (entry, blocks, used) => (blocks + used - 1 - entry) % blocks,
    ),
  };

  readonly cases: EdgeCase<Params>[] = [
    ...CAUSAL_CASES,
    { why: 'block 0 is not in use', head_dim: 8, block_size: 16, cache_len: 36, input: 'from_block_1' },
    { why: 'block 0 is in use, and comes last', head_dim: 8, input: 'descending' },
    ...[15, 16, 17].map((length) => ({
      why: 'positions around one block',
      ...THIN,
      tokens: 1,
      block_size: 16,
      cache_len: length - 1,
    })),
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

  override readonly faults: FaultOf<Params, Operands>[] = attentionFaults(lookupOf, [
    ...causalMistakes(
      rulesOf,
      ({ cache_len, tokens, block_size }) => roundUp(cache_len + tokens, block_size),
      PAGING_MISTAKES,
    ),
    ...ATTENTION_MISTAKES,
  ]);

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

  override work(params: Params): number {
    return causalWork(params);
  }

  reference(inputs: InputsOf<Operands>, params: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    return { y: attend(lookupOf(inputs, params), arithmetic) };
  }
}

export const PAGED_ATTENTION = new PagedAttention();
