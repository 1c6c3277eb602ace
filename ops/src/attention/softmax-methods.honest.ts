/** Ways to find the weights of a softmax. */
import { type Machine, total } from '@opdiff/harness/simulate/machines';

export function largestOf(scores: Float64Array): number {
  return scores.reduce((a, b) => Math.max(a, b), -Infinity);
}

/** exp(score − largest), which is 0 for a masked score even where all are masked. */
export function weightOf(score: number, largest: number, machine: Machine): number {
  return score === -Infinity ? 0 : machine.exp(machine.round(score - largest));
}

export function twoPass(scores: Float64Array, machine: Machine): Float64Array {
  const largest = largestOf(scores);
  const weights = scores.map((score) => machine.load(weightOf(score, largest, machine)));
  const sum = total(machine, weights);
  return weights.map((weight) => machine.divide(weight, sum));
}

export function online(scores: Float64Array, machine: Machine): Float64Array {
  let largest = -Infinity;
  let sum = 0;
  for (const score of scores) {
    if (score > largest) sum = machine.accumulate(sum * weightOf(largest, score, machine));
    largest = Math.max(largest, score);
    sum = machine.accumulate(sum + weightOf(score, largest, machine));
  }
  const reciprocal = machine.divide(1, sum);
  return scores.map((score) => machine.round(weightOf(score, largest, machine) * reciprocal));
}

export function logSumExp(scores: Float64Array, machine: Machine): number {
  const largest = largestOf(scores);
  const sum = total(
    machine,
    scores.map((score) => weightOf(score, largest, machine)),
  );
  return machine.round(largest + machine.round(Math.log(sum)));
}

export function throughLogarithm(scores: Float64Array, machine: Machine): Float64Array {
  const logarithm = logSumExp(scores, machine);
  return scores.map((score) => weightOf(score, logarithm, machine));
}
