import type { Arithmetic, Expected, Family, InputsOf, Stream, Tensor } from '@opdiff/harness/spec';
import { OpSpec } from '@opdiff/harness/spec';
import { cacheShares, PAGES, PROMPT, QWEN_CACHE } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { sequenceCases } from '../sequences.ts';
import {
  FOUR_STREAMS,
  type KvFamily,
  POISONED_CACHES,
  QUANTIZED_CASES,
  QUANTIZED_FAMILIES,
} from './kv-write.families.ts';
import { type Caches, HOW_QUANTIZED, KV_BOUND, repairedHead, written } from './kv-write.ts';
import { PAGED_FAULTS } from './paged-kv-write.faults.ts';
import {
  type BlockOrder,
  blocksInUse,
  entriesInUse,
  type Operands,
  operands,
  type Params,
  params,
  placesOf,
  withTable,
} from './paging.ts';
import { isQuantized } from './quantizer.ts';

type Spec = OpSpec<typeof params, Operands>;

function shuffled({ blocks }: Params, stream: Stream): BlockOrder {
  const order = stream.permutation(blocks);
  return (turn) => order[turn];
}

function family(rows: KvFamily, orderOf = shuffled): Family<Params, Operands> {
  return { ...rows, draw: (p, stream) => withTable(rows.draw(p), orderOf(p, stream), p, stream) };
}

export class PagedKvWrite extends OpSpec<typeof params, Operands> {
  readonly name = 'paged_kv_write';
  readonly formula =
    'with p = cache_len + t: cache[block_table[⌊p / block_size⌋], p % block_size] = new[t]. Under batched, token t of ' +
    'sequence s has p = cache_lens[s] + t − seq_starts[s], and takes row s of the table; cache_len is then the largest ' +
    `of cache_lens. ${HOW_QUANTIZED}`;
  readonly bound = KV_BOUND;
  readonly params = params;
  readonly operands = operands;

  readonly families: Spec['families'] = {
    shuffled: family({ about: 'blocks out of order', draw: () => FOUR_STREAMS }),
    from_one: family(
      { about: 'blocks in order, from block 1 on', draw: () => FOUR_STREAMS },
      ({ blocks }) =>
        (turn) =>
          turn < blocks ? (turn + 1) % blocks : undefined,
    ),
    last_blocks: family(
      {
        about: 'the newest rows go to the last block of the pool, and the caches hold poison',
        draw: () => POISONED_CACHES,
      },
      ({ blocks }) =>
        (turn, count) =>
          turn < count ? blocks - count + turn : undefined,
    ),
    ...Object.fromEntries(Object.entries(QUANTIZED_FAMILIES).map(([name, rows]) => [name, family(rows)])),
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
    ...QUANTIZED_CASES,
    ...sequenceCases(131).map(({ tokens, ...row }) => ({ ...row, new_tokens: tokens, head_dim: 8, cache_len: 13 })),
    { why: 'a prefill of more tokens than a workgroup has threads', batched: true, new_tokens: 1031, head_dim: 2 },
    { why: 'every sequence starts from nothing', batched: true, new_tokens: 14, cache_len: 0, head_dim: 8 },
  ];

  override readonly faults: Spec['faults'] = PAGED_FAULTS;

  override readonly workload: Spec['workload'] = {
    shapes: [{ ...QWEN_CACHE, cache_len: 512, new_tokens: PROMPT, ...PAGES }],
    shares: ({ new_tokens, blocks, block_size }) => cacheShares(new_tokens / (blocks * block_size)),
  };

  override honestVariants = async () => (await import('./kv-write.honest.ts')).paged;

  override problem(params: Params): string | undefined {
    const needed = { blocks: blocksInUse(params), table_len: entriesInUse(params) };
    const short = (['blocks', 'table_len'] as const).find((name) => params[name] < needed[name]);
    const takers = params.batched ? 'the sequences may' : 'cache_len + new_tokens';
    return short && `${takers} take ${needed[short]} blocks, but ${short} is ${params[short]}: raise ${short}`;
  }

  override repair(params: Params): Partial<Params> {
    const [blocks, table_len] = [blocksInUse(params), entriesInUse(params)];
    return {
      ...repairedHead(params),
      ...(params.blocks < blocks && { blocks }),
      ...(params.table_len < table_len && { table_len }),
    };
  }

  override alongside(size: string, value: number): Partial<Params> {
    if (size === 'blocks') return { input: 'last_blocks' };
    if (size === 'block_size') return { cache_len: value - 2, new_tokens: 3 };
    return size === 'table_len' ? { block_size: 1, cache_len: value - 2, new_tokens: 2 } : {};
  }

  reference(inputs: InputsOf<Operands>, params: Params, arithmetic: Arithmetic): Caches<Expected> {
    return written({ inputs, params, arithmetic }, placesOf(params, inputs));
  }

  override nearestAnswer(
    got: Caches<Tensor>,
    inputs: InputsOf<Operands>,
    params: Params,
    arithmetic: Arithmetic,
  ): Caches<Expected> {
    return written({ inputs, params, arithmetic, got }, placesOf(params, inputs));
  }

  override hasOneAnswer({ cache_type }: Params): boolean {
    return !isQuantized(cache_type);
  }
}

export const PAGED_KV_WRITE = new PagedKvWrite();
