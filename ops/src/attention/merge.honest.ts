/** Merges as kernels write them, beside the softmax and product of the formula's own steps. */
import { logSumExp, weightOf } from '@opdiff/harness/simulate/functions';
import { MACHINES, type Machine, on, total } from '@opdiff/harness/simulate/machines';
import { type VariantFor, valuesOf } from '@opdiff/harness/spec';
import { rowOf } from '../rows.ts';
import type { MergeAttention } from './merge.ts';

interface Part {
  readonly y: Float64Array;
  readonly lse: number;
}

/** Merges parts that are not empty, of which there is at least one. */
type Merge = (parts: readonly Part[], machine: Machine) => Part;

/** The weights come from the merged log-sum-exp, and nothing is divided. */
const throughLse: Merge = (parts, machine) => {
  const lse = logSumExp(
    Float64Array.from(parts, (part) => part.lse),
    machine,
  );
  const weights = parts.map((part) => weightOf(part.lse, lse, machine));
  const termsAt = (i: number): number[] => parts.map(({ y }, part) => machine.round(weights[part] * y[i]));
  return { lse, y: parts[0].y.map((_, i) => total(machine, termsAt(i))) };
};

/** A running maximum and total, with one division at the end. */
const online: Merge = (parts, machine) => {
  const { round, divide } = machine;
  let [largest, sum] = [-Infinity, 0];
  let y = new Float64Array(parts[0].y.length);
  for (const part of parts) {
    const raised = Math.max(largest, part.lse);
    const [kept, weight] = [largest, part.lse].map((lse) => (lse === raised ? 1 : weightOf(lse, raised, machine)));
    y = y.map((old, i) => round(round(old * kept) + round(weight * part.y[i])));
    [largest, sum] = [raised, round(round(sum * kept) + weight)];
  }
  return { lse: round(largest + round(Math.log(sum))), y: y.map((element) => divide(element, sum)) };
};

/** A kernel for two parts, applied along a tree. */
const inPairs: Merge = (parts, machine) => {
  if (parts.length === 1) return parts[0];
  const half = parts.length >> 1;
  return online([inPairs(parts.slice(0, half), machine), inPairs(parts.slice(half), machine)], machine);
};

/** The same, one part after another: the log-sum-exp is rounded each time. */
const inTurn: Merge = (parts, machine) => parts.reduce((merged, part) => online([merged, part], machine));

function variant(name: string, merge: Merge, machine: Machine): VariantFor<MergeAttention> {
  const { round, load } = machine;
  return {
    ...on(name, machine),
    compute: (inputs, { parts, tokens, heads, head_dim, lse_base }) => {
      const rows = tokens * heads;
      const unit = lse_base === 'e' ? 1 : round(Math.LN2);
      const [values, logarithms] = [valuesOf(inputs.part_y).map(load), valuesOf(inputs.part_lse)];
      const [y, lse] = [new Float64Array(rows * head_dim), new Float64Array(rows).fill(-Infinity)];
      for (let row = 0; row < rows; row++) {
        const live = Array.from({ length: parts }, (_, part) => part * rows + row)
          .filter((at) => logarithms[at] > -Infinity)
          .map((at) => ({ y: rowOf(values, at, head_dim), lse: round(logarithms[at] * unit) }));
        if (live.length === 0) continue;
        const whole = merge(live, machine);
        y.set(whole.y, row * head_dim);
        lse[row] = round(whole.lse / unit);
      }
      return { y, lse };
    },
  };
}

export const VARIANTS = [
  variant('online', online, MACHINES.plain),
  variant('through-lse', throughLse, MACHINES.looseHigh),
  variant('in-turn', inTurn, MACHINES.plain),
  variant('in-pairs', inPairs, MACHINES.looseLow),
];
