import type { FaultOf, InputsOf } from '@opdiff/harness/spec';
import { mapValues, valuesOf } from '@opdiff/harness/spec';
import { withChanged } from '../fault-tools.ts';
import { KV_FAULTS, quantizingFaults } from './kv-write.faults.ts';
import { written } from './kv-write.ts';
import { type Operands, type Params, placesOf } from './paging.ts';

type Fault = FaultOf<Params, Operands>;

/** `blockAt` gets a sequence's row of the table, and the entry of its first new token. */
function changedTable(blockAt: (entry: number, row: Float64Array, first: number) => number): Fault['outputs'] {
  return ({ params: { table_len, block_size, cache_len }, inputs, reference }) => {
    const [table, lengths] = [valuesOf(inputs.block_table), inputs.cache_lens?.data ?? [cache_len]];
    const block_table = mapValues(inputs.block_table, (_, index) => {
      const seq = Math.floor(index / table_len);
      return blockAt(index % table_len, table.subarray(seq * table_len), Math.floor(lengths[seq] / block_size));
    });
    return reference({ inputs: { block_table } });
  };
}

type Batch = Required<Pick<InputsOf<Operands>, 'seq_starts' | 'cache_lens' | 'block_table'>>;

function changedBatch(change: (batch: Batch, params: Params) => Partial<Batch> | undefined): Fault['outputs'] {
  return ({ params, inputs: { seq_starts, cache_lens, block_table }, reference }) => {
    const inputs = seq_starts && cache_lens && change({ seq_starts, cache_lens, block_table }, params);
    return inputs && reference({ inputs });
  };
}

export const PAGED_FAULTS: readonly Fault[] = [
  ...KV_FAULTS,
  ...quantizingFaults(placesOf),
  {
    name: 'table-ignored',
    class: 'index arithmetic',
    looksLike: 'the block table is ignored: blocks are taken in order from 0',
    outputs: changedTable((entry) => entry),
  },
  {
    name: 'table-read-once',
    class: 'index arithmetic',
    looksLike: "the table is read for the first token only, and the write runs on into the pool's next block",
    outputs: changedTable((entry, row, first) => row[first] + entry - first),
  },
  {
    name: 'wraps-inside-block',
    class: 'index arithmetic',
    looksLike: "every token goes to the first token's block, wrapping inside it",
    outputs: changedTable((_, row, first) => row[first]),
  },
  {
    name: 'first-table-for-all',
    class: 'index arithmetic',
    looksLike: "the batch index is always 0 in the block table: every sequence writes into the first one's blocks",
    outputs: changedBatch(({ block_table }, { table_len }) => ({
      block_table: mapValues(block_table, (_, index) => block_table.data[index % table_len]),
    })),
  },
  {
    name: 'first-length-for-all',
    class: 'index arithmetic',
    looksLike: 'the batch index is always 0 in cache_lens',
    outputs: changedBatch(({ cache_lens }) => ({ cache_lens: mapValues(cache_lens, () => cache_lens.data[0]) })),
  },
  {
    name: 'longest-length-for-all',
    class: 'param ignored',
    looksLike: 'cache_len is taken for every sequence, and cache_lens is ignored',
    outputs: withChanged('cache_lens', (_length, _seq, { cache_len }) => cache_len),
  },
  {
    name: 'position-in-batch',
    class: 'index arithmetic',
    looksLike: "a token's position counts from the start of the batch, not of its sequence",
    outputs: changedBatch(({ cache_lens, seq_starts }) => ({
      cache_lens: mapValues(cache_lens, (length, seq) => length + seq_starts.data[seq]),
    })),
  },
  {
    name: 'empty-sequence-takes-a-token',
    class: 'index arithmetic',
    looksLike: 'a token goes to the first sequence that starts at it, even if that one is empty',
    outputs: changedBatch(({ cache_lens, seq_starts }) => {
      const starts = seq_starts.data;
      const followsEmpty = (seq: number): boolean =>
        starts[seq] === starts[seq - 1] && starts[seq] < starts[starts.length - 1];
      return {
        seq_starts: mapValues(seq_starts, (start, seq) => start + Number(followsEmpty(seq))),
        cache_lens: mapValues(cache_lens, (length, seq) => length + Number(followsEmpty(seq))),
      };
    }),
  },
  {
    name: 'padding-written',
    class: 'unused slots',
    looksLike: 'padding tokens are written as if the last sequence went on',
    outputs: withChanged('seq_starts', (start, seq, { seqs, new_tokens }) => (seq === seqs ? new_tokens : start)),
  },
  {
    name: 'padding-to-slot-zero',
    class: 'unused slots',
    looksLike: "padding tokens are written to the pool's first slot",
    outputs(write) {
      const { batched, kv_heads } = write.params;
      const placeOf = placesOf(write.params, write.inputs);
      return batched ? written(write, (row) => (placeOf(row) < 0 ? row % kv_heads : placeOf(row))) : undefined;
    },
  },
];
