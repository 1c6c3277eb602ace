import { changed, type Miswiring, skipped, together } from './miswiring.ts';
import type { Params } from './paged-attention-block.ts';

export const PAGED_MISWIRINGS: Miswiring<Params>[] = [
  {
    name: 'norm-adds-one',
    stage: 'xn',
    looksLike: 'the input norm scales by 1 + weight, as in Gemma',
    rewire: changed('xn', { params: { weight_offset: 1 } }),
  },
  {
    name: 'norm-weights-swapped',
    stage: 'qn',
    looksLike: 'q_norm and k_norm change places',
    rewire: together(changed('qn', { inputs: { weight: 'k_norm' } }), changed('kn', { inputs: { weight: 'q_norm' } })),
  },
  { name: 'key-norm-dropped', stage: 'kn', looksLike: 'the keys are not normed', rewire: skipped('kn', 'k_proj') },
  {
    name: 'positions-from-zero',
    stage: 'q',
    looksLike: 'rope counts positions from 0 instead of from cache_len',
    rewire: changed('positions', { params: { cache_len: 0 } }),
  },
  {
    name: 'raw-input-projected',
    stage: 'v',
    looksLike: 'wv is bound to x from before the input norm',
    rewire: changed('v', { inputs: { x: 'x' } }),
  },
  {
    name: 'unturned-keys-cached',
    stage: 'cache_k',
    looksLike: 'the keys are cached from before rope',
    rewire: changed('cache_k', { inputs: { new_k: 'kn' } }),
  },
  {
    name: 'caches-swapped',
    stage: 'attn',
    looksLike: 'attention is bound to the values as its keys, and to the keys as its values',
    rewire: changed('attn', { inputs: { cache_k: 'cache_v', cache_v: 'cache_k' } }),
  },
  {
    name: 'window-not-passed',
    stage: 'attn',
    looksLike: 'attention is not given the window',
    rewire: changed('attn', { params: { window: 0 } }),
  },
  {
    name: 'query-projected',
    stage: 'out',
    looksLike: 'wo is bound to q, as when attention was meant to write over it',
    rewire: changed('out', { inputs: { x: 'q' } }),
  },
];
