import { f32, inOrder, pairwise, type Round, type Summation } from '@opdiff/harness/simulate/arithmetic';
import { roundTo, type VariantOf, valuesOf } from '@opdiff/harness/spec';
import type { IndexerOperands, IndexerParams } from './indexer-scores.ts';

type Variant = VariantOf<IndexerParams, IndexerOperands>;

/** Two matrix products, with the scale folded into the weights. */
function twoProducts(sum: Summation, round: Round): Variant['compute'] {
  return (inputs, { tokens, heads, head_dim, entries, scale }) => {
    const [q, keys, weights] = [inputs.q, inputs.keys, inputs.weights].map((tensor) => valuesOf(tensor).map(round));
    const products = new Float32Array(head_dim);
    const terms = new Float32Array(heads);
    const scores = new Float32Array(tokens * entries);
    for (let t = 0; t < tokens; t++) {
      for (let entry = 0; entry < inputs.lengths.data[t]; entry++) {
        for (let head = 0; head < heads; head++) {
          for (let i = 0; i < head_dim; i++)
            products[i] = q[(t * heads + head) * head_dim + i] * keys[entry * head_dim + i];
          terms[head] = f32(f32(scale) * weights[t * heads + head]) * round(Math.max(sum(products), 0));
        }
        scores[t * entries + entry] = sum(terms);
      }
    }
    return { scores };
  };
}

export const indexerScoresVariants: Variant[] = [
  { name: 'in order, the scale in the weights', compute: twoProducts(inOrder, f32) },
  {
    name: 'pairwise, f16 operands',
    precision: { operands: 'f16' },
    compute: twoProducts(pairwise, (x) => roundTo('f16', x)),
  },
];
