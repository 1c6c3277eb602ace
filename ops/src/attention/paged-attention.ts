import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import { type ParamsOf, size } from '@opdiff/harness/params';
import type { Arithmetic } from '@opdiff/harness/precision';
import { elements, uniform } from '@opdiff/harness/sources';
import { valuesOf } from '@opdiff/harness/tensor';
import { ATTENTION_BOUND, attend, type Lookup } from './attend.ts';
import {
  CAUSAL_SETTINGS,
  CAUSAL_SIZES,
  type CausalRules,
  causalRows,
  causalRules,
  causalWork,
  groupingProblem,
  repairGrouping,
} from './causal.ts';

const params = {
  ...CAUSAL_SIZES,
  block_size: size('positions in a block', { default: 4, drawUpTo: 33, typical: [16, 32] }),
  blocks: size('blocks in the pool', { default: (sizes) => usedBlocks(sizes) + 2, drawUpTo: 24 }),
  table_len: size('entries of the block table', { default: (sizes) => usedBlocks(sizes) + 1, drawUpTo: 24 }),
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

function usedBlocks({ cache_len, tokens, block_size }: Readonly<Record<string, unknown>>): number {
  return Math.ceil((Number(cache_len) + Number(tokens)) / Number(block_size));
}

function rulesOf(params: Params, inputs: InputsOf<Operands>): CausalRules {
  const { kv_heads, block_size } = params;
  const table = inputs.block_table.data;
  return causalRules(params, (kvHead, position) => {
    const slot = table[Math.floor(position / block_size)] * block_size + (position % block_size);
    return slot * kv_heads + kvHead;
  });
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

export class PagedAttention extends OpSpec<typeof params, Operands> {
  readonly name = 'paged_attention';
  readonly formula =
    'as attention with no sinks, where position s lives at [block_table[⌊s / block_size⌋], s % block_size]';
  readonly bound = ATTENTION_BOUND;
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: {
      about: 'unit-scale noise',
      draw: ({ blocks }) => ({
        q: uniform(-2, 2),
        cache_k: uniform(-2, 2),
        cache_v: uniform(-1, 1),
        block_table: elements((entry) => blocks - 1 - (entry % blocks)),
      }),
    },
  };

  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];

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
