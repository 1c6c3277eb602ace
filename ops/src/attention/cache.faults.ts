/** The mistakes in reading a quantized cache. */
import type { Fault, FormulaTensor, Tensor } from '@opdiff/harness/spec';
import { FORMATS, isQuant } from '@opdiff/harness/spec';
import { MISREADINGS } from '../linear/quant-faults.ts';
import type { Change, RuleMistake } from './causal.faults.ts';
import type { CausalParams } from './causal.ts';

function withScales(change: (k: FormulaTensor, v: FormulaTensor) => (FormulaTensor | undefined)[]): Change {
  return (_, rules) => {
    if (rules.k_scale === undefined || rules.v_scale === undefined) return undefined;
    const [k_scale, v_scale] = change(rules.k_scale, rules.v_scale);
    return { k_scale, v_scale };
  };
}

export const SCALE_MISTAKES: readonly RuleMistake[] = [
  { name: 'k-scale-ignored', looksLike: 'k_scale is left out', change: withScales((_, v) => [undefined, v]) },
  { name: 'v-scale-ignored', looksLike: 'v_scale is left out', change: withScales((k) => [k, undefined]) },
  { name: 'k-scale-for-values', looksLike: 'the values take k_scale too', change: withScales((k) => [k, k]) },
  {
    name: 'cache-scales-swapped',
    looksLike: 'k_scale and v_scale change places',
    change: withScales((k, v) => [v, k]),
  },
  {
    name: 'cache-scales-inverted',
    looksLike: 'the codes are divided by their scales',
    change: withScales((k, v) => [k.reciprocal(), v.reciprocal()]),
  },
  {
    name: 'fp8-bias-one-high',
    looksLike: 'the codes are read with the exponent bias of the fnuz kinds, which halves them',
    change: withScales((k, v) => [k.mul(0.5), v.mul(0.5)]),
  },
].map((mistake) => ({ ...mistake, class: 'quant decoding' }));

type Caches = Readonly<Record<'cache_k' | 'cache_v', Tensor>>;

/** Those of a weight matrix that the blocks of a cache allow. */
export const CACHE_MISREADINGS = MISREADINGS.filter(({ applies }) =>
  (['q8_0', 'q4_0'] as const).some((type) => applies(FORMATS[type], type)),
).map(
  ({ name, looksLike, applies, misread }): Fault<CausalParams, Caches, never> => ({
    name,
    class: 'quant decoding',
    looksLike,
    outputs({ params: { cache_type }, inputs, reference }) {
      if (!isQuant(cache_type) || !applies(FORMATS[cache_type], cache_type)) return undefined;
      const [cache_k, cache_v] = [inputs.cache_k, inputs.cache_v].map((cache) => misread(cache, FORMATS[cache_type]));
      return reference({ inputs: { cache_k, cache_v } });
    },
  }),
);
