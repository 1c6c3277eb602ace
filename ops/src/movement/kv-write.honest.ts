/** The writes into a KV cache as gathers: each row of the cache finds its own source. */
import type { HonestVariant, InputsOf, Tensor } from '@opdiff/harness/spec';
import { QUANTIZED_TYPES, valuesOf } from '@opdiff/harness/spec';
import { gatherRows, towardZero } from './gathers.honest.ts';
import type { Caches, KvInputs, KvParams } from './kv-write.ts';
import type { Operands, Params as PagedParams } from './paging.ts';
import { declared, quantizedValues, STYLES } from './quantizer.honest.ts';
import { isQuantized } from './quantizer.ts';

/** One for each way to quantize. The first takes the float caches too. */
function variants<P extends KvParams, Inputs extends KvInputs>(
  sourcesOf: (params: P, inputs: Inputs) => (row: number) => number,
): HonestVariant<P, Inputs, Caches<Float64Array>>[] {
  return STYLES.map((style, index) => ({
    ...declared(style),
    ...(index === 0 ? { name: 'gathered' } : { accepts: { cache_type: QUANTIZED_TYPES } as object }),
    compute(inputs, params) {
      const { cache_type } = params;
      const sourceOf = sourcesOf(params, inputs);
      const stored = (rows: Tensor, scale?: Tensor): Float64Array =>
        isQuantized(cache_type)
          ? quantizedValues(valuesOf(rows), cache_type, scale?.data[0] ?? 1, style)
          : towardZero(cache_type, rows);
      return {
        cache_k: gatherRows(inputs.cache_k, stored(inputs.new_k, inputs.k_scale), sourceOf),
        cache_v: gatherRows(inputs.cache_v, stored(inputs.new_v, inputs.v_scale), sourceOf),
      };
    },
  }));
}

type AppendParams = KvParams & { readonly capacity: number; readonly ring: boolean };

/** The new token that a slot takes, or −1. */
function tokenIn(slot: number, { capacity, cache_len, new_tokens, ring }: AppendParams): number {
  const token = ring ? (slot + capacity - (cache_len % capacity)) % capacity : slot - cache_len;
  return token >= 0 && token < new_tokens ? token : -1;
}

export const headMajor = variants((params: AppendParams) => (row) => {
  const token = tokenIn(row % params.capacity, params);
  return token < 0 ? -1 : Math.floor(row / params.capacity) * params.new_tokens + token;
});

export const tokenMajor = variants((params: AppendParams) => (row) => {
  const token = tokenIn(Math.floor(row / params.kv_heads), params);
  return token < 0 ? -1 : token * params.kv_heads + (row % params.kv_heads);
});

export const paged = variants((params: PagedParams, inputs: InputsOf<Operands>) => {
  const { kv_heads, block_size, table_len, cache_len, new_tokens } = params;
  const starts = inputs.seq_starts?.data ?? [0, new_tokens];
  const lengths = inputs.cache_lens?.data ?? [cache_len];
  const entryOf = new Map(Array.from(inputs.block_table.data, (block, entry) => [block, entry]));
  return (row) => {
    const slot = Math.floor(row / kv_heads);
    const entry = entryOf.get(Math.floor(slot / block_size));
    if (entry === undefined) return -1;
    const seq = Math.floor(entry / table_len);
    const token = starts[seq] + (entry % table_len) * block_size + (slot % block_size) - lengths[seq];
    return token >= starts[seq] && token < starts[seq + 1] ? token * kv_heads + (row % kv_heads) : -1;
  };
});
