import { builtin } from '../builtin.ts';
import { attend } from '../shared/attend.ts';

const CACHE = ['cache_k', 'cache_v'] as const;

/** The positions before `end` that the window leaves. */
const WINDOWED = /* wgsl */ `
fn windowed(end: u32) -> vec2u { return vec2u(select(0, end - p.window, p.window > 0 && end > p.window), end); }`;

/** A slot is a position. */
function slotsOfOne(causal: boolean): string {
  return /* wgsl */ `${WINDOWED}

fn slots_of(token: u32) -> vec2u { return windowed(p.cache_len + ${causal ? 'token + 1' : 'p.tokens'}); }

fn position_of(slot: u32) -> u32 { return slot; }`;
}

/** Slots go on from one row of the block table to the next. A padding token has none. */
function slotsOfBatch(causal: boolean): string {
  return /* wgsl */ `${WINDOWED}

fn slots_of(token: u32) -> vec2u {
  var seq = 0u;
  for (var step = 1u << firstLeadingBit(p.seqs); step > 0; step /= 2) {
    let further = min(seq + step, p.seqs);
    seq = select(seq, further, u32(load_seq_starts(further)) <= token);
  }
  if (seq == p.seqs) { return vec2u(); }
  let own = ${causal ? 'token + 1' : 'u32(load_seq_starts(seq + 1))'} - u32(load_seq_starts(seq));
  return seq * p.row_slots + windowed(u32(load_cache_lens(seq)) + own);
}

fn position_of(slot: u32) -> u32 { return slot % p.row_slots; }`;
}

function cacheKeys(ring: boolean): string {
  return /* wgsl */ `

fn key_start(kv_head: u32, position: u32) -> u32 {
  return (kv_head * p.head_rows + ${ring ? 'position % p.capacity' : 'position'} * p.position_rows) * p.head_dim;
}`;
}

export const attention = builtin<'attention'>((params, context) => {
  const { tokens, kv_heads, capacity, cache_len, window, cache_layout, causal, ring } = params;
  const [head_rows, position_rows] = cache_layout === 'head_major' ? [capacity, 1] : [1, kv_heads];
  const maxSlots = Math.min(window || capacity, capacity);
  const sizes = { tokens, cache_len, window, capacity, head_rows, position_rows };
  const addressing = slotsOfOne(causal) + cacheKeys(ring);
  return attend({ ...params, maxSlots, cache: CACHE, addressing, sharesKeys: true, sizes }, context);
});

const PAGED_KEYS = /* wgsl */ `

fn key_start(kv_head: u32, slot: u32) -> u32 {
  let block = u32(load_block_table(slot / p.block_size));
  return ((block * p.block_size + slot % p.block_size) * p.kv_heads + kv_head) * p.head_dim;
}`;

export const paged_attention = builtin<'paged_attention'>((params, context) => {
  const { tokens, block_size, table_len, cache_len, window, causal, batched, seqs } = params;
  const row_slots = table_len * block_size;
  const maxSlots = Math.min(window || Number.POSITIVE_INFINITY, row_slots);
  const sizes = { tokens, cache_len, window, block_size, seqs, row_slots };
  const addressing = (batched ? slotsOfBatch : slotsOfOne)(causal) + PAGED_KEYS;
  return attend({ ...params, maxSlots, cache: CACHE, addressing, sharesKeys: !batched, sizes }, context);
});

const LISTED_KEYS = /* wgsl */ `
fn slots_of(token: u32) -> vec2u { return vec2u(token, token + 1) * p.picks; }

fn key_start(kv_head: u32, slot: u32) -> u32 {
  let row = load_indices(slot);
  return select(NO_KEY, u32(row) * p.head_dim, row >= 0);
}`;

export const sparse_attention = builtin<'sparse_attention'>((params, context) => {
  const { picks } = params;
  return attend(
    { ...params, kv_heads: 1, maxSlots: picks, cache: ['kv', 'kv'], addressing: LISTED_KEYS, sizes: { picks } },
    context,
  );
});
