import { type Functions, f32, fma, loose } from '@opdiff/harness/simulate/arithmetic';
import { type FormulaParams, type VariantOf, valuesOf } from '@opdiff/harness/spec';
import type { KvCompress } from './kv-compress.ts';

type Variant = VariantOf<FormulaParams<KvCompress>, KvCompress['operands']>;

/** One pass from the newest position back, rescaling whenever the maximum rises. */
function online({ exp, divide }: Functions): Variant['compute'] {
  return (inputs, { tokens, rate, width, ring, overlap }) => {
    const [values, logits, ape] = [inputs.values, inputs.logits, inputs.ape].map(valuesOf);
    const channels = overlap ? 2 * width : width;
    const y = new Float32Array(tokens * width).map((_, index) => {
      const newest = inputs.positions.data[Math.floor(index / width)];
      if (newest % rate !== rate - 1) return 0;
      let top = -Infinity;
      let total = 0;
      let pooled = 0;
      for (let age = 0; age < (overlap ? 2 * rate : rate) && age <= newest; age++) {
        const channel = (index % width) + (overlap && age < rate ? width : 0);
        const at = ((newest - age) % ring) * channels + channel;
        const logit = f32(logits[at] + ape[((newest - age) % rate) * channels + channel]);
        const kept = logit > top ? exp(f32(top - logit)) : 1;
        top = Math.max(top, logit);
        const weight = exp(f32(logit - top));
        total = fma(total, kept, weight);
        pooled = fma(weight, values[at], f32(pooled * kept));
      }
      return divide(pooled, total);
    });
    return { y };
  };
}

export const kvCompressVariants: Variant[] = [
  { name: 'online softmax, functions too high', compute: online(loose(1)) },
  { name: 'online softmax, functions too low', compute: online(loose(-1)) },
];
