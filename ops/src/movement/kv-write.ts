/** What the three writes into a KV cache have in common. */
import type { Expected, Fault, Source, Tensor } from '@opdiff/harness/spec';
import { CONVENTIONS, mapValues, size } from '@opdiff/harness/spec';
import { unwritten } from '../fault-tools.ts';
import { NEW_VALUES, OLD_VALUES, POISON, withRows } from './moved.ts';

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

export const POISONED_CACHES: KvInputs<Source> = { ...FOUR_STREAMS, cache_k: POISON, cache_v: POISON };

/** Both caches, with each new row in the row that `placeOf` gives. */
export function written(inputs: KvInputs, placeOf: (row: number) => number): Caches<Expected> {
  return {
    cache_k: withRows(inputs.cache_k, inputs.new_k, placeOf),
    cache_v: withRows(inputs.cache_v, inputs.new_v, placeOf),
  };
}

type Sizes = { readonly cache_len: number; readonly head_dim: number };

/** Mistakes that any write into a KV cache can make. */
export const KV_FAULTS: readonly Fault<Sizes, KvInputs, Caches<Expected>>[] = [
  {
    name: 'written-at-zero',
    class: 'param ignored',
    looksLike: 'cache_len is ignored: the new rows go to position 0',
    outputs: ({ reference }) => reference({ params: { cache_len: 0 } }),
  },
  {
    name: 'last-row-overwritten',
    class: 'index arithmetic',
    looksLike: 'the new rows start one position early, over the last old one',
    outputs: ({ params, reference }) => reference({ params: { cache_len: Math.max(0, params.cache_len - 1) } }),
  },
  {
    name: 'keys-in-both',
    class: 'wiring',
    looksLike: 'the new keys are written to the value cache as well',
    outputs: ({ inputs, reference }) => reference({ inputs: { new_v: inputs.new_k } }),
  },
  {
    name: 'keys-and-values-swapped',
    class: 'wiring',
    looksLike: 'the new keys go to the value cache, and the new values to the key cache',
    outputs: ({ inputs, reference }) => reference({ inputs: { new_k: inputs.new_v, new_v: inputs.new_k } }),
  },
  {
    name: 'values-not-written',
    class: 'wiring',
    looksLike: 'only the keys are written',
    outputs: unwritten('cache_v', () => true),
  },
  {
    name: 'old-rows-lost',
    class: 'state between calls',
    looksLike: 'the caches come back with zeros in place of their old rows',
    outputs({ inputs, reference }) {
      const zeros = mapValues(inputs.cache_k, () => 0);
      return reference({ inputs: { cache_k: zeros, cache_v: zeros } });
    },
  },
];
