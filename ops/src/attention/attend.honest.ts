/** The attentions as kernels compute them: online, in tiles, or in splits. */
import { largestOf, logSumExp, throughLogarithm, twoPassSoftmax, weightOf } from '@opdiff/harness/simulate/functions';
import { MACHINES, type Machine, on, total } from '@opdiff/harness/simulate/machines';
import { type FormulaParams, type HonestVariant, type InputsOf, readValues, type Tensor } from '@opdiff/harness/spec';
import type { Attention } from './attention.ts';
import type { CausalParams } from './causal.ts';
import type { PagedAttention } from './paged-attention.ts';
import type { SparseAttention } from './sparse-attention.ts';

/** All that one query reads. */
interface Query {
  readonly q: Float64Array;
  readonly keys: readonly Float64Array[];
  readonly values: readonly Float64Array[];
  /** −∞ for none. */
  readonly sink: number;
  readonly scale: number;
}

type Method = (query: Query, machine: Machine) => Float64Array;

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
  const scores = Float64Array.from(query.keys, (key) =>
    machine.round(dot(query.q, key, machine) * machine.round(query.scale)),
  );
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

/** As Triton's tutorial once did: q takes the scale and log₂e, and is rounded again. */
const scaledFirst: Method = (query, machine) => {
  const q = query.q.map((value) => machine.load(machine.round(machine.load(value) * query.scale * Math.LOG2E)));
  const scores = Float64Array.from([...query.keys.map((key) => dot(q, key, machine)), query.sink * Math.LOG2E]);
  const largest = largestOf(scores);
  const weights = scores.map((score) => machine.round(2 ** machine.round(score - largest)));
  const mass = total(machine, weights);
  return blend(weights, query.values, q.length, machine).map((sum) => machine.divide(sum, mass));
};

const METHODS: readonly (readonly [name: string, Method, Machine])[] = [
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

type Sizes = Pick<CausalParams, 'tokens' | 'heads' | 'head_dim' | 'scale'>;
type Gather<P, I> = (inputs: I, params: P, token: number, head: number) => Pick<Query, 'keys' | 'values' | 'sink'>;

function rowOf(tensor: Tensor, row: number, width: number): Float64Array {
  return readValues(tensor, row * width, new Float64Array(width));
}

function variants<P extends Sizes, I extends { readonly q: Tensor }>(
  gather: Gather<P, I>,
  methods = METHODS,
): HonestVariant<P, I, { y: Float64Array }>[] {
  return methods.map(([name, method, machine]) => ({
    ...on(name, machine),
    compute: (inputs, params) => {
      const { tokens, heads, head_dim, scale } = params;
      const y = new Float64Array(tokens * heads * head_dim);
      for (let row = 0; row < tokens * heads; row++) {
        const seen = gather(inputs, params, Math.floor(row / heads), row % heads);
        y.set(method({ ...seen, q: rowOf(inputs.q, row, head_dim), scale }, machine), row * head_dim);
      }
      return { y };
    },
  }));
}

function visiblePositions({ cache_len, window }: CausalParams, token: number): number[] {
  const all = Array.from({ length: cache_len + token + 1 }, (_, position) => position);
  return window === 0 ? all : all.slice(-window);
}

function cached(
  inputs: { cache_k: Tensor; cache_v: Tensor },
  rows: readonly number[],
  width: number,
): Pick<Query, 'keys' | 'values'> {
  return {
    keys: rows.map((row) => rowOf(inputs.cache_k, row, width)),
    values: rows.map((row) => rowOf(inputs.cache_v, row, width)),
  };
}

export const plainVariants = variants<FormulaParams<Attention>, InputsOf<Attention['operands']>>(
  (inputs, params, token, head) => {
    const { heads, kv_heads, capacity, head_dim, cache_layout } = params;
    const group = Math.floor((head * kv_heads) / heads);
    const [headStep, positionStep] = cache_layout === 'head_major' ? [capacity, 1] : [1, kv_heads];
    const rows = visiblePositions(params, token).map((position) => group * headStep + position * positionStep);
    return { ...cached(inputs, rows, head_dim), sink: inputs.sinks?.data[head] ?? -Infinity };
  },
);

export const pagedVariants = variants<FormulaParams<PagedAttention>, InputsOf<PagedAttention['operands']>>(
  (inputs, params, token, head) => {
    const { heads, kv_heads, block_size, head_dim } = params;
    const rows = visiblePositions(params, token).map((position) => {
      const block = inputs.block_table.data[Math.floor(position / block_size)];
      return (block * block_size + (position % block_size)) * kv_heads + Math.floor((head * kv_heads) / heads);
    });
    return { ...cached(inputs, rows, head_dim), sink: -Infinity };
  },
  // Its bound is that of attention, which tries the others.
  METHODS.filter(([name]) => name === 'split'),
);

export const sparseVariants = variants<FormulaParams<SparseAttention>, InputsOf<SparseAttention['operands']>>(
  ({ kv, indices, sinks }, { picks, head_dim }, token, head) => {
    const listed = [...rowOf(indices, token, picks)].filter((row) => row !== -1);
    const rows = listed.map((row) => rowOf(kv, row, head_dim));
    return { keys: rows, values: rows, sink: sinks.data[head] };
  },
);
