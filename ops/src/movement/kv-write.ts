/** What the three writes into a KV cache have in common. */
import { CONVENTIONS, type Expected, type Source, size, type Tensor } from '@opdiff/harness/spec';
import { NEW_VALUES, OLD_VALUES, withRows } from './moved.ts';

export const KV_PARAMS = {
  kv_heads: size('key and value heads', { default: 2, drawUpTo: 9, typical: [2, 8] }),
  head_dim: size('elements of a head', { default: 64, drawUpTo: 260, typical: [64, 128, 256] }),
  cache_len: size('positions already in the cache', { default: 5, min: 0, drawUpTo: 70, varying: true }),
  new_tokens: size('positions to write', { default: 3, drawUpTo: 35, typical: [1] }),
  cache_type: CONVENTIONS.cache_type,
  act_type: CONVENTIONS.act_type,
};

export type Caches<Value> = Readonly<Record<'cache_k' | 'cache_v', Value>>;
export type KvInputs<Value = Tensor> = Caches<Value> & Readonly<Record<'new_k' | 'new_v', Value>>;

export const FOUR_STREAMS: KvInputs<Source> = {
  cache_k: OLD_VALUES,
  cache_v: OLD_VALUES,
  new_k: NEW_VALUES,
  new_v: NEW_VALUES,
};

/** Both caches, with each new row in the row that `placeOf` gives. */
export function written(inputs: KvInputs, placeOf: (row: number) => number): Caches<Expected> {
  return {
    cache_k: withRows(inputs.cache_k, inputs.new_k, placeOf),
    cache_v: withRows(inputs.cache_v, inputs.new_v, placeOf),
  };
}
