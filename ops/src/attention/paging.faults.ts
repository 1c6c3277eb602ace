/** Mistakes in finding positions in a paged cache, of one sequence and of several. */
import { arange, type FormulaTensor, roundUp } from '@opdiff/harness/spec';
import { firstForAll } from '../fault-tools.ts';
import { type Places, placesOf } from './batch.ts';
import type { RuleMistake } from './causal.faults.ts';
import { type PagedInputs, type PagedParams, pagedRules, usedBlocks } from './paging.ts';

type Mistake = RuleMistake<PagedParams, PagedInputs>;

function withTable(change: (table: FormulaTensor, params: PagedParams) => FormulaTensor): Mistake['change'] {
  return (params, _, inputs) => pagedRules({ ...inputs, block_table: change(inputs.block_table, params) }, params);
}

export const PAGING_MISTAKES: readonly Mistake[] = [
  {
    name: 'table-ignored',
    class: 'index arithmetic',
    looksLike: 'entry i of the block table is taken to be block i',
    change: withTable(({ shape }, { table_len }) => arange(table_len).expand(...shape)),
  },
  {
    name: 'blocks-assumed-adjacent',
    class: 'index arithmetic',
    looksLike: 'only the first entry of the block table is read, and the blocks are taken to follow it',
    change: withTable((table, { table_len, blocks }) =>
      arange(table_len)
        .add(table.narrow(-1, 0, 1))
        .remainder(blocks),
    ),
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
    change: ({ blocks, kv_heads, block_size }, { read }) => ({
      read: (cache) => read(cache.reshape(blocks, kv_heads, block_size, -1).transpose(1, 2)),
    }),
  },
];

function inBatch(change: Mistake['change']): Mistake['change'] {
  return (params, ...rest) => (params.batched ? change(params, ...rest) : undefined);
}

type Replacing = (
  seq: FormulaTensor,
  starts: FormulaTensor,
  lengths: FormulaTensor,
  params: PagedParams,
) => Partial<Places>;

function withPlaces(change: Replacing): Mistake['change'] {
  return (params, { batch }, { seq_starts, cache_lens }) =>
    batch && seq_starts && cache_lens && { batch: { ...batch, ...change(batch.seq, seq_starts, cache_lens, params) } };
}

export const BATCH_MISTAKES: readonly Mistake[] = [
  {
    name: 'batch-index-zero',
    class: 'index arithmetic',
    looksLike: "every sequence reads the first one's row of the block table",
    change: inBatch(withTable(firstForAll)),
  },
  {
    name: 'table-rows-packed',
    class: 'strides',
    looksLike: 'rows of the block table are taken to be as long as cache_len + tokens needs, instead of table_len',
    change: inBatch(
      withTable((table, params) => {
        const starts = arange(table.shape[0]).mul(usedBlocks(params)).unsqueeze(1);
        return table.reshape(-1).indexSelect(0, starts.add(arange(params.table_len)));
      }),
    ),
  },
  {
    name: 'first-length-for-all',
    class: 'index arithmetic',
    looksLike: 'every sequence takes cache_lens[0]',
    change: withPlaces((seq, starts, lengths) => placesOf(seq, starts, firstForAll(lengths))),
  },
  {
    name: 'longest-length-for-all',
    class: 'param ignored',
    looksLike: 'every sequence takes cache_len, and cache_lens is ignored',
    change: withPlaces((seq, starts, lengths, { cache_len }) => placesOf(seq, starts, lengths.mul(0).add(cache_len))),
  },
  {
    name: 'lengths-include-tokens',
    class: 'window',
    looksLike: "cache_lens is taken to count the call's own tokens too",
    change: withPlaces((seq, starts, lengths) => {
      const [from, to] = [0, 1].map((first) => starts.narrow(0, first, lengths.shape[0]));
      return placesOf(seq, starts, lengths.sub(to.sub(from)).maximum(0));
    }),
  },
  {
    name: 'tokens-counted-from-call',
    class: 'window',
    looksLike: "a token's position counts from the call's first token, instead of its sequence's",
    change: withPlaces((seq, _, lengths, { tokens }) => ({
      position: lengths.indexSelect(0, seq).add(arange(tokens).unsqueeze(1)),
    })),
  },
  {
    name: 'token-is-sequence',
    class: 'index arithmetic',
    looksLike: 'token t is taken to be the only token of sequence t, as in a decode step',
    change: withPlaces((_, { shape }, lengths, { tokens }) =>
      placesOf(
        arange(tokens)
          .minimum(shape[0] - 2)
          .unsqueeze(1),
        arange(shape[0]),
        lengths,
      ),
    ),
  },
];
