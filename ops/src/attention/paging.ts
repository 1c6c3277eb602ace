/** Where the positions of a paged cache lie, in a formula and in a drawn case. */
import { elements, type FormulaTensor, type Source, UNUSED } from '@opdiff/harness/spec';
import { type CachedSequence, lengthOfSequence, placesOf, sequenceOfTokens } from './batch.ts';
import type { Held } from './causal.draw.ts';
import type { Causal, CausalInputs } from './causal.formula.ts';
import { type CausalParams, lengthOf, spansOf } from './causal.ts';
import { settingsOf } from './options.ts';

export type Pages = {
  readonly tokens: number;
  readonly cache_len: number;
  readonly block_size: number;
  readonly blocks: number;
  readonly table_len: number;
  readonly batched?: boolean;
  readonly seqs?: number;
};

export type PagedParams = CausalParams & Pages;

export interface PagedInputs extends CausalInputs {
  readonly block_table: FormulaTensor;
  readonly seq_starts?: FormulaTensor;
  readonly cache_lens?: FormulaTensor;
}

/** By the longest sequence that there can be. */
export function usedBlocks(sizes: Partial<Pick<Pages, 'cache_len' | 'tokens' | 'block_size'>>): number {
  return Math.ceil(lengthOf(sizes) / (sizes.block_size ?? 1));
}

/** By all the sequences together, at most. Each that has a token may have a past, and a block that it has only begun. */
export function pooledBlocks(sizes: Partial<Pages>): number {
  if (!sizes.batched) return usedBlocks(sizes);
  const { seqs = 1, tokens = seqs, cache_len = 0, block_size = 1 } = sizes;
  return Math.floor((Math.min(seqs, tokens) * (cache_len + block_size - 1) + tokens) / block_size);
}

export function pagedRules(
  { block_table, seq_starts, cache_lens, ...inputs }: PagedInputs,
  params: PagedParams,
): Causal {
  const { tokens, kv_heads, block_size, table_len, cache_len } = params;
  const common = { ...inputs, ...settingsOf(params), span: spansOf(params) };
  const byHead: Causal['read'] = (blocks) => blocks.reshape(-1, kv_heads, blocks.shape[3]).transpose(0, 1);
  if (seq_starts === undefined || cache_lens === undefined) {
    const used = block_table.narrow(0, 0, usedBlocks(params));
    return { ...common, read: (cache) => byHead(cache.indexSelect(0, used)) };
  }
  const rowsOf: Causal['rowsOf'] = (positions, seq) => {
    const entries = positions.floorDivide(block_size).add(seq?.mul(table_len) ?? 0);
    return block_table.reshape(-1).indexSelect(0, entries).mul(block_size).add(positions.remainder(block_size));
  };
  const places = placesOf(sequenceOfTokens(seq_starts, tokens), seq_starts, cache_lens);
  return { ...common, read: byHead, rowsOf, batch: { ...places, cache_len } };
}

interface Paging {
  readonly block_table: Source;
  heldIn(slot: number): Held;
}

/** The sequences fill the blocks in the given order. Slots of other blocks are at ∞, and later entries hold poison. */
export function pagingOf(
  order: Int32Array,
  { tokens, cache_len, block_size, table_len }: Pages,
  sequences: readonly CachedSequence[] = [{ start: 0, end: tokens, past: cache_len }],
): Paging {
  const table = new Map<number, number>();
  const starts = new Map<number, Held>();
  for (const [seq, sequence] of sequences.entries()) {
    for (let entry = 0; entry * block_size < lengthOfSequence(sequence); entry++) {
      const block = order[table.size];
      table.set(seq * table_len + entry, block);
      starts.set(block, { sequence, position: entry * block_size });
    }
  }
  return {
    block_table: elements((entry) => table.get(entry) ?? UNUSED),
    heldIn(slot) {
      const start = starts.get(Math.floor(slot / block_size));
      return { sequence: start?.sequence, position: (start?.position ?? Infinity) + (slot % block_size) };
    },
  };
}
