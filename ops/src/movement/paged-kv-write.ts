import type {
  Params as AnyParams,
  FaultOf,
  InputsOf,
  OperandTable,
  OutputsOf,
  ParamsOf,
  Source,
  Tensor,
} from '@opdiff/harness/spec';
import { elements, mapValues, OpSpec, size, UNUSED, valuesOf } from '@opdiff/harness/spec';
import { cacheShares, PAGES, PROMPT, QWEN_CACHE } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { gathered } from '../fault-tools.ts';
import { FOUR_STREAMS, KV_FAULTS, KV_PARAMS, POISONED_CACHES, written } from './kv-write.ts';
import { EXACT } from './moved.ts';

function blocksInUse({ cache_len, new_tokens, block_size }: AnyParams): number {
  return Math.ceil((Number(cache_len) + Number(new_tokens)) / Number(block_size));
}

const { new_tokens, kv_heads, head_dim, ...rest } = KV_PARAMS;
const params = {
  new_tokens,
  kv_heads,
  head_dim,
  block_size: size('positions in a block', { default: 4, drawUpTo: 33, typical: [16, 32] }),
  blocks: size('blocks in the pool', { default: (sizes) => blocksInUse(sizes) + 2, drawUpTo: 20 }),
  table_len: size('entries of the block table', { default: (sizes) => blocksInUse(sizes) + 1, drawUpTo: 20 }),
  ...rest,
};
type Params = ParamsOf<typeof params>;

const cache = {
  access: 'update',
  type: 'cache_type',
  shape: ({ blocks, block_size, kv_heads, head_dim }: Params) => ({ blocks, block_size, kv_heads, head_dim }),
} as const;
const newRows = {
  access: 'read',
  type: 'act_type',
  shape: ({ new_tokens, kv_heads, head_dim }: Params) => ({ new_tokens, kv_heads, head_dim }),
} as const;
const operands = {
  cache_k: cache,
  cache_v: cache,
  new_k: newRows,
  new_v: newRows,
  block_table: { access: 'read', type: 'i32', shape: ({ table_len }) => ({ table_len }) },
} satisfies OperandTable<Params>;
type Operands = typeof operands;
type Spec = OpSpec<typeof params, Operands>;

/** Entries past the last one in use hold poison. */
function tableOf(params: Params, blockAt: (entry: number) => number): Source {
  const needed = blocksInUse(params);
  return elements((entry) => (entry < needed ? blockAt(entry) : UNUSED));
}

function changedTable(change: (table: Tensor, first: number) => Tensor): FaultOf<Params, Operands>['outputs'] {
  return ({ params, inputs, reference }) =>
    reference({
      inputs: { block_table: change(inputs.block_table, Math.floor(params.cache_len / params.block_size)) },
    });
}

export class PagedKvWrite extends OpSpec<typeof params, Operands> {
  readonly name = 'paged_kv_write';
  readonly formula = 'with p = cache_len + t: cache[block_table[⌊p / block_size⌋], p % block_size] = new[t]';
  readonly bound = EXACT;
  readonly params = params;
  readonly operands = operands;

  readonly families: Spec['families'] = {
    shuffled: {
      about: 'blocks out of order',
      draw(params, stream) {
        const order = stream.permutation(params.blocks);
        return { ...FOUR_STREAMS, block_table: tableOf(params, (entry) => order[entry]) };
      },
    },
    from_one: {
      about: 'blocks in order, from block 1 on',
      draw: (params) => ({ ...FOUR_STREAMS, block_table: tableOf(params, (entry) => (entry + 1) % params.blocks) }),
    },
    last_blocks: {
      about: 'the newest rows go to the last block of the pool, and the caches hold poison',
      draw: (params) => ({
        ...POISONED_CACHES,
        block_table: tableOf(params, (entry) => params.blocks - blocksInUse(params) + entry),
      }),
    },
  };

  readonly cases: Spec['cases'] = [
    {
      why: 'one element',
      new_tokens: 1,
      kv_heads: 1,
      head_dim: 1,
      block_size: 1,
      blocks: 1,
      table_len: 1,
      cache_len: 0,
    },
    { why: 'a table that starts at block 1', cache_len: 0, new_tokens: 6, input: 'from_one' },
    { why: 'what is overwritten must not matter', input: 'last_blocks', poison: 'nan' },
    { why: 'a partly filled last block', cache_len: 0, new_tokens: 21, block_size: 16, head_dim: 8 },
    { why: 'from inside a block across several', cache_len: 3, new_tokens: 11, head_dim: 8 },
    { why: 'filling the pool and the table exactly', cache_len: 6, new_tokens: 6, blocks: 3, table_len: 3 },
    ...each({ why: 'one token around a boundary', cache_len: [15, 16, 17], new_tokens: 1, block_size: 16 }),
    ...each({
      why: 'blocks that are no power of two above 1',
      block_size: [1, 3, 7],
      cache_len: 88,
      new_tokens: 9,
      head_dim: 4,
    }),
    ...each({ why: '16-bit rows that share a word', kv_heads: 3, head_dim: [3, 7, 65] }),
    ...each({ why: 'a decode step', head_dim: [80, 128, 256], new_tokens: 1, block_size: 16 }),
    { why: 'a table past 1,000 entries and 8,192 texels', cache_len: 8193, block_size: 1, head_dim: 2 },
    { why: 'more rows than one dispatch has workgroups', kv_heads: 1, head_dim: 1, new_tokens: 65_537, block_size: 32 },
    {
      why: 'a prompt into a long context',
      ...QWEN_CACHE,
      block_size: 16,
      cache_len: 4099,
      new_tokens: 512,
      level: 'full',
    },
  ];

  override readonly faults: Spec['faults'] = [
    ...KV_FAULTS,
    {
      name: 'table-ignored',
      class: 'index arithmetic',
      looksLike: 'the block table is ignored: blocks are taken in order from 0',
      outputs: changedTable((table) => mapValues(table, (_, entry) => entry)),
    },
    {
      name: 'table-read-once',
      class: 'index arithmetic',
      looksLike: "the table is read for the first token only, and the write runs on into the pool's next block",
      outputs: changedTable((table, first) => mapValues(table, (_, entry) => table.data[first] + entry - first)),
    },
    {
      name: 'wraps-inside-block',
      class: 'index arithmetic',
      looksLike: "every token goes to the first token's block, wrapping inside it",
      outputs: changedTable((table, first) => gathered(table, () => first)),
    },
  ];

  override readonly workload: Spec['workload'] = {
    shapes: [{ ...QWEN_CACHE, cache_len: 512, new_tokens: PROMPT, ...PAGES }],
    shares: ({ new_tokens, blocks, block_size }) => cacheShares(new_tokens / (blocks * block_size)),
  };

  override honestVariants = async () => [(await import('./gathers.honest.ts')).paged];

  override problem(params: Params): string | undefined {
    const needed = blocksInUse(params);
    const short = (['blocks', 'table_len'] as const).find((name) => params[name] < needed);
    return short && `cache_len + new_tokens take ${needed} blocks, but ${short} is ${params[short]}: raise ${short}`;
  }

  override repair(params: Params): Partial<Params> {
    const needed = blocksInUse(params);
    return {
      ...(params.blocks < needed && { blocks: needed }),
      ...(params.table_len < needed && { table_len: needed }),
    };
  }

  override alongside(size: string, value: number): Partial<Params> {
    if (size === 'blocks') return { input: 'last_blocks' };
    if (size === 'block_size') return { cache_len: value - 2, new_tokens: 3 };
    return size === 'table_len' ? { block_size: 1, cache_len: value - 2, new_tokens: 2 } : {};
  }

  reference(inputs: InputsOf<Operands>, { kv_heads, block_size, cache_len }: Params): OutputsOf<Operands> {
    const table = valuesOf(inputs.block_table);
    return written(inputs, (row) => {
      const position = cache_len + Math.floor(row / kv_heads);
      const slot = table[Math.floor(position / block_size)] * block_size + (position % block_size);
      return slot * kv_heads + (row % kv_heads);
    });
  }
}

export const PAGED_KV_WRITE = new PagedKvWrite();
