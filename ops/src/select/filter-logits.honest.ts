import { MACHINES, type Machine, on, total } from '@opdiff/harness/simulate/machines';
import { roundTo, type VariantOf, valuesOf } from '@opdiff/harness/spec';
import { rowOf, stackRows } from '../rows.ts';
import type { FilterOperands, FilterParams } from './filter-logits.ts';

type Variant = VariantOf<FilterParams, FilterOperands>;
/** Gives the row with −∞ in place of what it removes. */
type Filter = (logits: Float64Array, p: FilterParams, machine: Machine) => Float64Array;

const largestOf = (values: Float64Array): number => values.reduce((a, b) => Math.max(a, b));

function exponentials(logits: Float64Array, { load, round, exp }: Machine): Float64Array {
  const top = largestOf(logits);
  return logits.map((logit) => (logit - top < -128 ? 0 : load(exp(load(round(logit - top))))));
}

function softmax(logits: Float64Array, machine: Machine): Float64Array {
  const terms = exponentials(logits, machine);
  const sum = total(machine, terms);
  return terms.map((term) => machine.load(machine.divide(term, sum)));
}

function without(logits: Float64Array, isRemoved: (column: number) => boolean): Float64Array {
  return logits.map((logit, column) => (isRemoved(column) ? -Infinity : logit));
}

function minPByProbabilities(logits: Float64Array, { min_p }: FilterParams, machine: Machine): Float64Array {
  const probabilities = softmax(logits, machine);
  const least = machine.load(machine.load(min_p) * largestOf(probabilities));
  return without(logits, (column) => probabilities[column] < least);
}

/** As transformers does: top-k keeps all that equal the k-th, and top-p adds up from the least likely token. */
const ascending: Filter = (given, p, machine) => {
  const order = [...given.keys()].sort((a, b) => given[a] - given[b] || a - b);
  const cut = given[order[given.length - p.top_k]];
  const logits = without(given, (column) => given[column] < cut);
  const probabilities = softmax(logits, machine);
  let sum = 0;
  for (const column of p.top_p < 1 ? order.slice(0, -1) : []) {
    sum = machine.accumulate(sum + probabilities[column]);
    if (machine.load(sum) <= machine.load(1 - p.top_p)) logits[column] = -Infinity;
  }
  return minPByProbabilities(logits, p, machine);
};

/** As llama.cpp does: exactly k stay, top-p adds up from the best token, and min-p compares logits. */
const descending: Filter = (logits, { top_k, top_p, min_p }, machine) => {
  const { load, round } = machine;
  const order = [...logits.keys()].sort((a, b) => logits[b] - logits[a] || a - b).slice(0, top_k || undefined);
  const probabilities = softmax(
    Float64Array.from(order, (column) => logits[column]),
    machine,
  );
  const least = load(round(logits[order[0]] + load(round(Math.log(load(min_p))))));
  const kept = new Set([order[0]]);
  for (let place = 1, sum = probabilities[0]; place < order.length; place++) {
    if ((top_p < 1 && load(sum) >= load(top_p)) || logits[order[place]] < least) break;
    kept.add(order[place]);
    sum = machine.accumulate(sum + probabilities[place]);
  }
  return without(logits, (column) => !kept.has(column));
};

/**
 * The highest of `keys` at which the weights of all that reach it add up to `goal`. It halves a range, and sorts
 * nothing.
 */
function threshold(keys: Float64Array, weights: Float64Array, goal: number, machine: Machine): number {
  let candidates = keys;
  let found = -Infinity;
  while (candidates.length > 0) {
    const pivot = candidates[candidates.length >> 1];
    const reaches =
      total(
        machine,
        weights.map((weight, column) => (keys[column] >= pivot ? weight : 0)),
      ) >= goal;
    if (reaches) found = pivot;
    candidates = candidates.filter((key) => (reaches ? key > pivot : key < pivot));
  }
  return found;
}

/** As FlashInfer does: a threshold on the logits and then one on the probabilities, each of which keeps every tie. */
const bySearch: Filter = (given, p, machine) => {
  const ones = new Float64Array(given.length).fill(1);
  const cut = p.top_k === 0 ? -Infinity : threshold(given, ones, p.top_k, MACHINES.plain);
  const logits = without(given, (column) => given[column] < cut);
  const probabilities = softmax(logits, machine);
  const least = p.top_p < 1 ? threshold(probabilities, probabilities, machine.load(p.top_p), machine) : 0;
  return minPByProbabilities(
    without(logits, (column) => probabilities[column] < least),
    p,
    machine,
  );
};

/** With `stores`, it filters the quotients as the output's type holds them. */
function variant(name: string, filter: Filter, machine: Machine, stores = false): Variant {
  const { load, round, divide } = machine;
  return {
    ...on(name, machine),
    compute: ({ x }, p) => {
      const factor = p.temperature === 1 ? 1 : load(divide(1, load(p.temperature)));
      const quotients = valuesOf(x).map((logit) => load(round(load(logit) * factor)));
      const logits = stores ? quotients.map((logit) => roundTo(p.act_type, logit)) : quotients;
      const filterRow = (row: Float64Array): Float64Array =>
        p.min_p_first
          ? filter(minPByProbabilities(row, p, machine), { ...p, min_p: 0 }, machine)
          : filter(row, p, machine);
      return { y: stackRows(p.rows, p.cols, (row) => filterRow(rowOf(logits, row, p.cols))) };
    },
  };
}

export const filterVariants: Variant[] = [
  variant('sorted-descending', descending, MACHINES.plain),
  variant('sorted-ascending-in-place', ascending, MACHINES.looseLow, true),
  variant('threshold-search', bySearch, MACHINES.looseHigh),
  variant('sorted-ascending', ascending, MACHINES.bf16),
  variant('sorted-descending', descending, MACHINES.bf16),
  variant('threshold-search', bySearch, MACHINES.f16),
];
