/** Ways to compute one query's output. */

import { largestOf, logSumExp, throughLogarithm, twoPassSoftmax, weightOf } from '@opdiff/harness/simulate/functions';
import { MACHINES, type Machine, total } from '@opdiff/harness/simulate/machines';

/** All that one query reads. */
export interface Query {
  readonly q: Float64Array;
  readonly keys: readonly Float64Array[];
  readonly values: readonly Float64Array[];
  /** −∞ for none. */
  readonly sink: number;
  readonly scale: number;
}

export type Method = (query: Query, machine: Machine) => Float64Array;

const SPLIT = 24;

function dot(a: Float64Array, b: Float64Array, machine: Machine): number {
  return total(
    machine,
    a.map((value, i) => machine.round(machine.load(value) * machine.load(b[i]))),
  );
}

function scoresOf({ q, keys, scale }: Query, machine: Machine): number[] {
  return keys.map((key) => machine.round(dot(q, key, machine) * machine.round(scale)));
}

function blend(weights: Float64Array, values: readonly Float64Array[], width: number, machine: Machine): Float64Array {
  const columnTerms = (i: number): number[] =>
    values.map((value, j) => machine.round(machine.load(weights[j]) * machine.load(value[i])));
  return new Float64Array(width).map((_, i) => total(machine, columnTerms(i)));
}

const normalizedFirst: Method = (query, machine) => {
  const weights = twoPassSoftmax(Float64Array.from([...scoresOf(query, machine), query.sink]), machine);
  return blend(weights, query.values, query.q.length, machine);
};

/** Flash attention: q is scaled first, the sink starts the sums, and products are fused into them. */
function onlineInTiles(tile: number): Method {
  return ({ q, keys, values, sink, scale }, machine) => {
    const scaled = q.map((value) => machine.round(value * machine.round(scale)));
    const sums = new Float64Array(q.length);
    let largest = sink;
    let mass = sink === -Infinity ? 0 : 1;
    for (let start = 0; start < keys.length; start += tile) {
      const scores = Float64Array.from(keys.slice(start, start + tile), (key) => dot(scaled, key, machine));
      const next = Math.max(largest, largestOf(scores));
      const rescale = next > largest ? weightOf(largest, next, machine) : 1;
      largest = next;
      mass = machine.accumulate(mass * rescale);
      sums.set(sums.map((sum) => machine.accumulate(sum * rescale)));
      for (const [j, score] of scores.entries()) {
        const weight = weightOf(score, largest, machine);
        mass = machine.accumulate(mass + weight);
        for (let i = 0; i < sums.length; i++)
          sums[i] = machine.accumulate(sums[i] + machine.load(weight) * machine.load(values[start + j][i]));
      }
    }
    return sums.map((sum) => machine.divide(sum, mass));
  };
}

/** Flash decoding: each split gives a result and a log-sum-exp, and a softmax over those merges them. */
const splitAndMerged: Method = (query, machine) => {
  const scores = Float64Array.from(scoresOf(query, machine));
  const parts: Float64Array[] = [];
  const logarithms: number[] = [];
  for (let start = 0; start < scores.length; start += SPLIT) {
    const own = scores.subarray(start, start + SPLIT);
    parts.push(blend(twoPassSoftmax(own, machine), query.values.slice(start, start + SPLIT), query.q.length, machine));
    logarithms.push(logSumExp(own, machine));
  }
  return blend(
    throughLogarithm(Float64Array.from([...logarithms, query.sink]), machine),
    parts,
    query.q.length,
    machine,
  );
};

export const ATTENTION_METHODS = {
  textbook: ['two-pass', normalizedFirst, MACHINES.plain],
  float64: ['two-pass', normalizedFirst, MACHINES.float64],
  online: ['online', onlineInTiles(1), MACHINES.looseHigh],
  split: ['split', splitAndMerged, MACHINES.looseLow],
  f16: ['tiled', onlineInTiles(32), MACHINES.f16],
  bf16: ['two-pass', normalizedFirst, MACHINES.bf16],
  tensorCore: ['tiled', onlineInTiles(64), MACHINES.tensorCore],
  allF16: ['tiled', onlineInTiles(16), MACHINES.allF16],
} as const satisfies Record<string, readonly [name: string, Method, Machine]>;
