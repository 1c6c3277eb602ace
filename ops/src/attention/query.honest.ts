/** One query's attention as kernels compute it: online, in tiles, or in splits. */
import {
  deviceFunctions,
  largestOf,
  logSumExp,
  throughLogarithm,
  twoPassSoftmax,
  weightOf,
} from '@opdiff/harness/simulate/functions';
import { MACHINES, type Machine, total } from '@opdiff/harness/simulate/machines';

/** What one query finds in the cache, the mask and the sinks. */
export interface Found {
  /** As they are stored. */
  readonly keys: readonly Float64Array[];
  readonly values: readonly Float64Array[];
  readonly biases?: readonly number[];
  /** −∞ for none. */
  readonly sink: number;
}

/** All that one query reads. */
export interface Query extends Found {
  readonly q: Float64Array;
  readonly width: number;
  readonly scale: number;
  readonly softcap?: number;
  readonly kScale: number;
  readonly vScale: number;
}

type Method = (query: Query, machine: Machine) => { y: Float64Array; lse: number };

const SPLIT = 24;

function dot(a: Float64Array, b: Float64Array, machine: Machine): number {
  return total(
    machine,
    a.map((value, i) => machine.round(machine.load(value) * machine.load(b[i]))),
  );
}

function blend(weights: Float64Array, values: readonly Float64Array[], width: number, machine: Machine): Float64Array {
  const columnTerms = (i: number): number[] =>
    values.map((value, j) => machine.round(machine.load(weights[j]) * machine.load(value[i])));
  return new Float64Array(width).map((_, i) => total(machine, columnTerms(i)));
}

function dequantized(rows: readonly Float64Array[], scale: number, { round }: Machine): readonly Float64Array[] {
  return scale === 1 ? rows : rows.map((row) => row.map((code) => round(code * scale)));
}

/** As 1 − 2 / (e²ˣ + 1), which cancels near zero. */
function tanhByExp(x: number, { exp, divide, round }: Machine): number {
  return round(1 - divide(2, round(exp(Math.min(2 * x, 80)) + 1)));
}

function tanhByQuotient(x: number, machine: Machine): number {
  return deviceFunctions(machine, 'exp').tanh?.(x, 0) ?? Number.NaN;
}

/** The scaled score of a key, capped and masked. */
function finished(score: number, key: number, { softcap, biases }: Query, machine: Machine, tanh = tanhByExp): number {
  const { round, divide } = machine;
  const capped = softcap ? round(round(softcap) * tanh(divide(score, round(softcap)), machine)) : score;
  return biases ? round(capped + machine.load(biases[key])) : capped;
}

/** Flash attention: q is scaled first, the cache is dequantized, the sink starts the sums, and products are fused into them. */
function onlineInTiles(tile: number): Method {
  return (query, machine) => {
    const { q, sink, scale } = query;
    const [keys, values] = [
      dequantized(query.keys, query.kScale, machine),
      dequantized(query.values, query.vScale, machine),
    ];
    const scaled = q.map((value) => machine.round(value * machine.round(scale)));
    const sums = new Float64Array(query.width);
    let largest = sink;
    let mass = sink === -Infinity ? 0 : 1;
    for (let start = 0; start < keys.length; start += tile) {
      const scores = Float64Array.from(keys.slice(start, start + tile), (key, j) =>
        finished(dot(scaled, key, machine), start + j, query, machine),
      );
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
    const logarithm = deviceFunctions(machine, 'exp').log?.(mass, 0) ?? Number.NaN;
    return { y: sums.map((sum) => machine.divide(sum, mass || 1)), lse: largest + logarithm };
  };
}

/**
 * Flash decoding: each split gives a result and a log-sum-exp, and a softmax over those merges them. The scales of an FP8
 * cache go into the scores' scale and the output.
 */
const splitAndMerged: Method = (query, machine) => {
  const { q, values, width, sink } = query;
  const scale = machine.round(machine.round(query.scale) * query.kScale);
  const scores = Float64Array.from(query.keys, (key, j) =>
    finished(machine.round(dot(q, key, machine) * scale), j, query, machine, tanhByQuotient),
  );
  const parts: Float64Array[] = [];
  const logarithms: number[] = [];
  for (let start = 0; start < scores.length; start += SPLIT) {
    const own = scores.subarray(start, start + SPLIT);
    if (largestOf(own) === -Infinity) continue;
    parts.push(blend(twoPassSoftmax(own, machine), values.slice(start, start + SPLIT), width, machine));
    logarithms.push(logSumExp(own, machine));
  }
  const merged = Float64Array.from([...logarithms, sink]);
  const y = blend(throughLogarithm(merged, machine), parts, width, machine);
  return { y: y.map((mean) => machine.round(mean * query.vScale)), lse: logSumExp(merged, machine) };
};

/** As Triton's tutorial once did: q takes every factor, with log₂e or the cap's reciprocal, and is rounded again. */
const scaledFirst: Method = (query, machine) => {
  const { round, load } = machine;
  const { softcap, biases } = query;
  const factor = query.scale * query.kScale * (softcap ? 1 / softcap : Math.LOG2E);
  const q = query.q.map((value) => load(round(load(value) * factor)));
  const scoreOf = (key: Float64Array, j: number): number => {
    const product = dot(q, key, machine);
    const capped = softcap ? round(round(softcap * Math.LOG2E) * load(Math.tanh(product))) : product;
    return biases ? round(capped + load(biases[j]) * Math.LOG2E) : capped;
  };
  const scores = Float64Array.from([...query.keys.map(scoreOf), query.sink * Math.LOG2E]);
  const largest = largestOf(scores);
  const weights = scores.map((score) => (score === -Infinity ? 0 : round(2 ** round(score - largest))));
  const mass = total(machine, weights);
  const sums = blend(weights, dequantized(query.values, query.vScale, machine), query.width, machine);
  return {
    y: sums.map((sum) => machine.divide(sum, mass || 1)),
    lse: round(largest + round(Math.log2(mass))) * round(Math.LN2),
  };
};

export const METHODS: readonly (readonly [name: string, Method, Machine])[] = [
  ['online', onlineInTiles(1), MACHINES.looseHigh],
  ['split', splitAndMerged, MACHINES.looseLow],
  ['tiled', onlineInTiles(32), MACHINES.f16],
  ['tiled', onlineInTiles(64), MACHINES.tensorCore],
  ['tiled', onlineInTiles(16), MACHINES.allF16],
  ['tiled', onlineInTiles(64), MACHINES.truncatedBf16],
  ['q-scaled-first', scaledFirst, MACHINES.bf16],
  ['q-scaled-first', scaledFirst, MACHINES.truncatedBf16],
  ['merged', splitAndMerged, MACHINES.bf16],
];
