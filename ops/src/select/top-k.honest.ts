import { flushed, type Round } from '@opdiff/harness/simulate/arithmetic';
import { roundTo, type VariantFor, valuesOf } from '@opdiff/harness/spec';
import type { TopK } from './top-k.ts';

type Variant = VariantFor<TopK>;

/** Finds the cut and then compacts, so the indices ascend, with the empty slots in front. */
function byThreshold(round: Round): Variant['compute'] {
  return (inputs, { rows, cols, k, ties }) => {
    const x = valuesOf(inputs.x);
    const indices = Array.from({ length: rows }).flatMap((_, row) => {
      const scores = Array.from(x.subarray(row * cols, row * cols + (inputs.lengths?.data[row] ?? cols)), round);
      const count = Math.min(k, scores.length);
      const cut = Float64Array.from(scores).sort()[scores.length - count];
      const above = [...scores.keys()].filter((i) => scores[i] > cut);
      const level = [...scores.keys()].filter((i) => scores[i] === cut);
      const wanted = count - above.length;
      const spare = level.length - wanted;
      const start = { lowest: 0, highest: spare, any: spare >> 1 }[ties];
      const chosen = [...above, ...level.slice(start, start + wanted)].sort((a, b) => a - b);
      return [...new Array<number>(k - count).fill(-1), ...chosen];
    });
    return { indices };
  };
}

export const topKVariants: Variant[] = [
  { name: 'by threshold, in order of index', compute: byThreshold(flushed) },
  { name: 'compared in bf16', precision: { operands: 'bf16' }, compute: byThreshold((x) => roundTo('bf16', x)) },
];
