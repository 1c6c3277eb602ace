import { flushed, type Round } from '@opdiff/harness/simulate/arithmetic';
import { roundTo, type VariantFor, valuesOf } from '@opdiff/harness/spec';
import type { Argmax } from './argmax.ts';

type Variant = VariantFor<Argmax>;

interface Candidate {
  readonly score: number;
  readonly index: number;
}

/** What shaders start from, since they may not name infinity. */
const NOBODY: Candidate = { score: -3.4e38, index: -1 };

/** Each lane walks its columns, and a tree joins the lanes. With `ties: any` a tie stays with the lower lane. */
function workgroup(lanes: number, round: Round): Variant['compute'] {
  return (inputs, { rows, cols, ties }) => {
    const x = valuesOf(inputs.x);
    const better = (held: Candidate, other: Candidate): Candidate => {
      if (other.index < 0) return held;
      if (held.index < 0 || other.score > held.score) return other;
      const favoured = ties === 'lowest' ? other.index < held.index : ties === 'highest' && other.index > held.index;
      return other.score === held.score && favoured ? other : held;
    };
    const index = Array.from({ length: rows }, (_, row) => {
      const best = new Array<Candidate>(Math.min(lanes, 2 ** Math.ceil(Math.log2(cols)))).fill(NOBODY);
      for (let i = 0; i < cols; i++)
        best[i % lanes] = better(best[i % lanes], { score: round(x[row * cols + i]), index: i });
      for (let half = best.length / 2; half >= 1; half /= 2) {
        for (let lane = 0; lane < half; lane++) best[lane] = better(best[lane], best[lane + half]);
      }
      return best[0].index;
    });
    return { index };
  };
}

export const argmaxVariants: Variant[] = [
  { name: 'a tree over 256 lanes, subnormals flushed', compute: workgroup(256, flushed) },
  { name: 'compared in f16', precision: { operands: 'f16' }, compute: workgroup(32, (x) => roundTo('f16', x)) },
];
