/** Mistakes that any write into a KV cache can make. */
import { type Expected, type Fault, mapValues } from '@opdiff/harness/spec';
import { unwritten } from '../fault-tools.ts';
import type { Caches, KvInputs } from './kv-write.ts';

type Sizes = { readonly cache_len: number; readonly head_dim: number };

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
    outputs: (context) => unwritten(context, 'cache_v', () => true),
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
