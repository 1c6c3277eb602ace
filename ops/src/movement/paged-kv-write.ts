import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import { type ParamsOf, size } from '@opdiff/harness/params';
import { elements } from '@opdiff/harness/sources';
import { valuesOf } from '@opdiff/harness/tensor';
import { FOUR_STREAMS, KV_PARAMS, written } from './kv-write.ts';
import { EXACT } from './moved.ts';

function blocksInUse({ cache_len, new_tokens, block_size }: Readonly<Record<string, number>>): number {
  return Math.ceil((cache_len + new_tokens) / block_size);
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
export type Params = ParamsOf<typeof params>;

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
export type Operands = typeof operands;

function blocksNeeded({ cache_len, new_tokens, block_size }: Params): number {
  return blocksInUse({ cache_len, new_tokens, block_size });
}

export class PagedKvWrite extends OpSpec<typeof params, Operands> {
  readonly name = 'paged_kv_write';
  readonly formula = 'with p = cache_len + t: cache[block_table[⌊p / block_size⌋], p % block_size] = new[t]';
  readonly bound = EXACT;
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = {
    shuffled: {
      about: 'blocks out of order',
      draw: ({ blocks }, stream) => {
        const order = stream.permutation(blocks);
        return { ...FOUR_STREAMS, block_table: elements((entry) => order[entry % blocks]) };
      },
    },
  };

  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];

  override problem(params: Params): string | undefined {
    const needed = blocksNeeded(params);
    const short = (['blocks', 'table_len'] as const).find((name) => params[name] < needed);
    return short && `cache_len + new_tokens take ${needed} blocks, but ${short} is ${params[short]}: raise ${short}`;
  }

  override repair(params: Params): Partial<Params> {
    const needed = blocksNeeded(params);
    return {
      ...(params.blocks < needed && { blocks: needed }),
      ...(params.table_len < needed && { table_len: needed }),
    };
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
