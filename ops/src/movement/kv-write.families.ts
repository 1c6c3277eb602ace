/** The new rows, old caches and scales of a write into a KV cache. */
import type { Family, Source } from '@opdiff/harness/spec';
import { constant, FP8_TYPES, roundUp, uniform, wideRange } from '@opdiff/harness/spec';
import { each } from '../each.ts';
import type { KvInputs, KvParams } from './kv-write.ts';
import { NEW_VALUES, OLD_VALUES, POISON } from './moved.ts';
import { AROUND_CODES, type Grouped, peaks, unlike, WITH_ZEROS } from './quantizer.sources.ts';
import { isQuantized, type QuantizedType } from './quantizer.ts';
import { Tiling } from './tiling.ts';

export const FOUR_STREAMS: KvInputs<Source> = {
  cache_k: OLD_VALUES,
  cache_v: OLD_VALUES,
  new_k: NEW_VALUES,
  new_v: NEW_VALUES,
  k_scale: uniform(0.011, 0.02),
  v_scale: uniform(0.005, 0.009),
};

export const POISONED_CACHES: KvInputs<Source> = { ...FOUR_STREAMS, cache_k: POISON, cache_v: POISON };

export interface KvFamily extends Omit<Family<KvParams, object>, 'draw'> {
  draw(params: KvParams): KvInputs<Source>;
}

function quantizedFamily(about: string, rows: Grouped, scales?: Partial<KvInputs<Source>>): KvFamily {
  return {
    about,
    suits: ({ cache_type }) => isQuantized(cache_type),
    draw({ new_tokens, kv_heads, head_dim, cache_type }) {
      const blocks = Tiling.runs(roundUp(new_tokens * kv_heads * head_dim, 32), 32);
      const source = rows(blocks, cache_type as QuantizedType);
      return { ...FOUR_STREAMS, new_k: source, new_v: source, ...scales };
    },
  };
}

export const QUANTIZED_FAMILIES: Readonly<Record<string, KvFamily>> = {
  unlike: quantizedFamily('each 32 new elements have a size of their own, from 2⁻²⁰ to 2⁶', unlike(-20, 6), {
    k_scale: uniform(1.3, 1.9),
    v_scale: uniform(2.5, 3.5),
  }),
  codes: quantizedFamily('new elements on and around every code and tie, and past the largest', AROUND_CODES, {
    k_scale: constant(0.25),
    v_scale: constant(0.5),
  }),
  peaks: quantizedFamily('one element leads each 32, in each place in turn', peaks(-1)),
  zeros: quantizedFamily('every second 32 new elements are zero', WITH_ZEROS),
  unscaled: quantizedFamily('scales of 1, and new elements up to 2¹⁵', () => wideRange(-14, 15), {
    k_scale: constant(1),
    v_scale: constant(1),
  }),
};

const BLOCK_TYPES = ['q8_0', 'q4_0'] as const;

export const QUANTIZED_CASES = [
  ...each({
    why: 'ties and sizes',
    new_tokens: 8,
    cache_type: BLOCK_TYPES,
    input: ['unlike', 'codes', 'peaks', 'zeros'],
  }),
  ...each({ why: 'ties and saturation', new_tokens: 8, cache_type: FP8_TYPES, input: ['unlike', 'codes', 'unscaled'] }),
  ...each({
    why: 'blocks that share a word with old ones',
    kv_heads: 3,
    head_dim: 32,
    new_tokens: 2,
    cache_type: BLOCK_TYPES,
  }),
  ...each({ why: 'bytes that share a word with old ones', kv_heads: 3, head_dim: 7, cache_type: FP8_TYPES }),
];
