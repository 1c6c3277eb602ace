/** The params and operands of `paged_kv_write`, its block tables, and where they put each row. */
import type { Params as AnyParams, InputsOf, OperandTable, ParamsOf, Source, Stream } from '@opdiff/harness/spec';
import { size, UNUSED, valuesOf } from '@opdiff/harness/spec';
import { drawSeqStarts, PER_SEQUENCE, SEQ_STARTS, SEQUENCE_PARAMS, sequencesOf, withPadding } from '../sequences.ts';
import { KV_PARAMS, KV_SCALES, type KvInputs, type PlaceOf } from './kv-write.ts';

/** The entries that a sequence may use. */
export function entriesInUse({ cache_len, new_tokens, block_size }: AnyParams): number {
  return Math.ceil((Number(cache_len) + Number(new_tokens)) / Number(block_size));
}

/** The most that all sequences use together: each may leave its last block all but empty. */
export function blocksInUse({ cache_len, new_tokens, block_size, batched, seqs }: AnyParams): number {
  const others = (batched ? Number(seqs) : 1) * (Number(cache_len) + Number(block_size) - 1);
  return Math.floor((others + Number(new_tokens)) / Number(block_size));
}

const { new_tokens, kv_heads, head_dim, ...rest } = KV_PARAMS;
export const params = {
  new_tokens,
  kv_heads,
  head_dim,
  block_size: size('positions in a block', { default: 4, drawUpTo: 33, typical: [16, 32] }),
  blocks: size('blocks in the pool', { default: (sizes) => blocksInUse(sizes) + 2, drawUpTo: 20 }),
  table_len: size('entries of the block table', { default: (sizes) => entriesInUse(sizes) + 1, drawUpTo: 20 }),
  ...rest,
  ...SEQUENCE_PARAMS,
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
  padded: true,
} as const;
export const operands = {
  cache_k: cache,
  cache_v: cache,
  new_k: newRows,
  new_v: newRows,
  block_table: {
    access: 'read',
    type: 'i32',
    shape: ({ batched, seqs, table_len }) => ({ ...(batched && { seqs }), table_len }),
  },
  ...KV_SCALES,
  seq_starts: SEQ_STARTS,
  cache_lens: PER_SEQUENCE,
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

/** The pool's block for the `turn`th of the `count` that are in use. Past those, it may give a spare one. */
export type BlockOrder = (turn: number, count: number) => number | undefined;

/** One sequence has `cache_len` positions, the one after it none, and the others any number between. */
function drawLengths({ seqs, cache_len }: Params, stream: Stream): Int32Array {
  const longest = stream.integer(-1, 0, seqs - 1);
  return Int32Array.from({ length: seqs }, (_, seq) => {
    if (seq === longest) return cache_len;
    return seq === (longest + 1) % seqs ? 0 : stream.integer(seq, 0, cache_len);
  });
}

/**
 * Gives the sequences their blocks. Entries past a sequence's last hold poison. In a batch they name a spare block
 * instead, if there is one, as engines do: a padding token that is written then lands where it shows.
 */
export function withTable(
  rows: KvInputs<Source>,
  order: BlockOrder,
  params: Params,
  stream: Stream,
): KvInputs<Source> & { block_table: Float64Array; seq_starts: Int32Array; cache_lens: Int32Array } {
  const { batched, new_tokens, cache_len, block_size, table_len } = params;
  const seq_starts = batched ? drawSeqStarts({ ...params, tokens: new_tokens }, stream) : Int32Array.of(0, new_tokens);
  const cache_lens = batched ? drawLengths(params, stream.fork('cache_lens')) : Int32Array.of(cache_len);
  const used = sequencesOf(seq_starts).map(({ start, end }, seq) =>
    Math.ceil((cache_lens[seq] + end - start) / block_size),
  );
  const count = used.reduce((a, b) => a + b);
  const block_table = new Float64Array(used.length * table_len).fill(
    (batched ? order(count, count) : undefined) ?? UNUSED,
  );
  let turn = 0;
  for (const [seq, entries] of used.entries()) {
    for (let entry = 0; entry < entries; entry++) block_table[seq * table_len + entry] = order(turn++, count) ?? UNUSED;
  }
  const [new_k, new_v] = [rows.new_k, rows.new_v].map((source) => withPadding(source, seq_starts));
  return { ...rows, new_k, new_v, block_table, seq_starts, cache_lens };
}

export function placesOf(params: Params, { block_table, seq_starts, cache_lens }: InputsOf<Operands>): PlaceOf {
  const { new_tokens, kv_heads, block_size, table_len, cache_len } = params;
  const table = valuesOf(block_table);
  const lengths = cache_lens ? valuesOf(cache_lens) : [cache_len];
  const slots = new Float64Array(new_tokens).fill(-1);
  for (const [seq, { start, end }] of sequencesOf(seq_starts ? valuesOf(seq_starts) : [0, new_tokens]).entries()) {
    for (let token = start; token < end; token++) {
      const position = lengths[seq] + token - start;
      slots[token] = table[seq * table_len + Math.floor(position / block_size)] * block_size + (position % block_size);
    }
  }
  return (row) => slots[Math.floor(row / kv_heads)] * kv_heads + (row % kv_heads);
}
