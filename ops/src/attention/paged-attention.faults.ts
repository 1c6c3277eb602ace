import { type InputsOf, roundUp } from '@opdiff/harness/spec';
import type { RuleMistake } from './causal.faults.ts';
import type { CausalRules } from './causal.ts';
import type { Operands, Params } from './paged-attention.ts';

/** The rule by which positions find their rows, where `blockOf` gives the block of each entry of the table. */
export function throughTable(
  { kv_heads, block_size }: Params,
  blockOf: (entry: number) => number,
): CausalRules['rowAt'] {
  return (kvHead, position) => {
    const slot = blockOf(Math.floor(position / block_size)) * block_size + (position % block_size);
    return slot * kv_heads + kvHead;
  };
}

export const PAGING_MISTAKES: readonly RuleMistake<Params, InputsOf<Operands>>[] = [
  {
    name: 'table-ignored',
    class: 'index arithmetic',
    looksLike: 'entry i of the block table is taken to be block i',
    change: (params) => ({ rowAt: throughTable(params, (entry) => entry) }),
  },
  {
    name: 'blocks-assumed-adjacent',
    class: 'index arithmetic',
    looksLike: 'only the first entry of the block table is read, and the blocks are taken to follow it',
    change: (params, _, { block_table }) => ({
      rowAt: throughTable(params, (entry) => (block_table.data[0] + entry) % params.blocks),
    }),
  },
  {
    name: 'whole-last-block',
    class: 'tails',
    looksLike: 'the last query reads the whole of a partly filled block',
    change: ({ tokens, block_size }, { span }) => ({
      span: (token) => {
        const [first, last] = span(token);
        return [first, token === tokens - 1 ? roundUp(last + 1, block_size) - 1 : last];
      },
    }),
  },
  {
    name: 'window-in-whole-blocks',
    class: 'window',
    looksLike: 'the window starts at the start of its first block',
    change: ({ block_size }, { span }) => ({
      span: (token) => {
        const [first, last] = span(token);
        return [first - (first % block_size), last];
      },
    }),
  },
  {
    name: 'heads-outside-slots',
    class: 'strides',
    looksLike: 'a block is read as [kv_heads, block_size, head_dim]',
    change: ({ kv_heads, block_size }, _, { block_table }) => ({
      rowAt: (kvHead, position) =>
        (block_table.data[Math.floor(position / block_size)] * kv_heads + kvHead) * block_size +
        (position % block_size),
    }),
  },
];
