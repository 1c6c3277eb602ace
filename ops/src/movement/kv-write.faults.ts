/** Mistakes that any write into a KV cache can make. */
import type { Expected, Fault, Tensor } from '@opdiff/harness/spec';
import { mapValues } from '@opdiff/harness/spec';
import { unwritten, withChanged } from '../fault-tools.ts';
import { type Caches, type KvInputs, type KvParams, type PlaceOf, written } from './kv-write.ts';
import {
  CODE_FAULTS,
  NIBBLE_FAULTS,
  quantizerWith,
  SATURATION_FAULTS,
  SCALE_FAULTS,
  withinBlocks,
} from './quantizer.faults.ts';
import { isQuantized } from './quantizer.ts';

type Inputs = KvInputs & { readonly cache_lens?: Tensor };
type KvFault = Fault<KvParams, Inputs, Caches<Expected>>;

/** With another count of the positions that are already there, for each sequence. */
function fromLength(change: (length: number) => number): KvFault['outputs'] {
  return ({ params, inputs: { cache_lens }, reference }) =>
    reference({
      params: { cache_len: change(params.cache_len) },
      inputs: cache_lens && { cache_lens: mapValues(cache_lens, change) },
    });
}

function withScales(change: (key: Tensor, value: Tensor) => [key: Tensor, value: Tensor]): KvFault['outputs'] {
  return ({ inputs, reference }) => {
    if (!inputs.k_scale || !inputs.v_scale) return undefined;
    const [k_scale, v_scale] = change(inputs.k_scale, inputs.v_scale);
    return reference({ inputs: { k_scale, v_scale } });
  };
}

const withEachScale = (change: (scale: number) => number): KvFault['outputs'] =>
  withScales((key, value) => [mapValues(key, change), mapValues(value, change)]);

export const KV_FAULTS: readonly KvFault[] = [
  {
    name: 'written-at-zero',
    class: 'param ignored',
    looksLike: 'cache_len is ignored: the new rows go to position 0',
    outputs: fromLength(() => 0),
  },
  {
    name: 'last-row-overwritten',
    class: 'index arithmetic',
    looksLike: 'the new rows start one position early, over the last old one',
    outputs: fromLength((length) => Math.max(0, length - 1)),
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
  {
    name: 'key-scale-for-values',
    class: 'wiring',
    looksLike: 'the values are divided by k_scale',
    outputs: withScales((key) => [key, key]),
  },
  {
    name: 'scale-inverted',
    class: 'formula',
    looksLike: 'the new rows are multiplied by their scales, not divided',
    outputs: withEachScale((scale) => 1 / scale),
  },
  {
    name: 'scale-ignored',
    class: 'param ignored',
    looksLike: 'the new rows are cast to FP8 without their scales',
    outputs: withEachScale(() => 1),
  },
  {
    name: 'value-scale-off',
    class: 'formula',
    looksLike: 'v_scale is 2% too large',
    outputs: withChanged('v_scale', (scale) => 1.02 * scale),
  },
  ...NIBBLE_FAULTS.map(
    ({ sourceOf, ...fault }): KvFault => ({
      ...fault,
      outputs({ params, inputs, reference }) {
        if (params.cache_type !== 'q4_0') return undefined;
        const [new_k, new_v] = [inputs.new_k, inputs.new_v].map((rows) => withinBlocks(rows, sourceOf));
        return reference({ inputs: { new_k, new_v } });
      },
    }),
  ),
];

/** Those of the quantizer, in a write that puts its rows in these places. */
export function quantizingFaults<P extends KvParams, I extends KvInputs>(
  placesOf: (params: P, inputs: I) => PlaceOf,
): Fault<P, I, Caches<Expected>>[] {
  return [...CODE_FAULTS, ...SATURATION_FAULTS, ...SCALE_FAULTS].map(({ change, ...fault }) => ({
    ...fault,
    outputs(write) {
      const { cache_type } = write.params;
      const quantizer = isQuantized(cache_type) ? quantizerWith(change, cache_type) : undefined;
      return quantizer && written(write, placesOf(write.params, write.inputs), quantizer);
    },
  }));
}
