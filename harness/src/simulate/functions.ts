/** Functions as kernels write them, out of a simulated device's steps. */
import { U } from '../bounds/units.ts';
import { ulp } from '../float.ts';
import type { FunctionName } from '../formula/functions.ts';
import { type Machine, total } from './machines.ts';

type Sigmoid = (x: number, machine: Machine) => number;

/** A quotient of exponentials. Past ±15 a tanh is ±1 in f32. */
function tanh(x: number, { exp, divide, round }: Machine): number {
  const clamped = Math.min(Math.max(x, -15), 15);
  const [up, down] = [exp(clamped), exp(-clamped)];
  return divide(round(up - down), round(up + down));
}

const SIGMOIDS = {
  exp: (x, { exp, divide, round }) => divide(1, round(1 + exp(-x))),
  /** The exponential's argument is never positive, so it cannot overflow. */
  bySign: (x, { exp, divide, round }) => {
    const small = exp(-Math.abs(x));
    return divide(x < 0 ? small : 1, round(1 + small));
  },
  tanh: (x, machine) => machine.round(0.5 + 0.5 * tanh(x / 2, machine)),
} satisfies Record<string, Sigmoid>;

/** Abramowitz and Stegun's 7.1.26, highest power first. */
const ERF_COEFFICIENTS = [1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592];
const ERF_STRETCH = 0.3275911;

function erf(x: number, { round, divide, exp }: Machine): number {
  const t = divide(1, round(1 + round(round(ERF_STRETCH) * Math.abs(x))));
  const polynomial = ERF_COEFFICIENTS.reduce((sum, coefficient) => round(round(sum + round(coefficient)) * t), 0);
  return Math.sign(x) * round(1 - round(polynomial * exp(-round(x * x))));
}

/** As far off as WGSL allows, its own rounding included: 2⁻²¹ from 0.5 to 2, and 3 ulp elsewhere. */
function log(x: number, { round, drift }: Machine): number {
  const value = Math.log(x);
  if (!Number.isFinite(value)) return value;
  return round(value + drift * (x >= 0.5 && x <= 2 ? 7.5 * U : 2.5 * ulp('f32', value)));
}

export type DeviceFunctions = Partial<Record<FunctionName, (a: number, b: number) => number>>;

export function deviceFunctions(machine: Machine, form: keyof typeof SIGMOIDS): DeviceFunctions {
  const { round, load, exp, divide, inverseSqrt } = machine;
  const sigmoid = (x: number): number => SIGMOIDS[form](x, machine);
  return {
    exp,
    sigmoid,
    div: divide,
    rsqrt: inverseSqrt,
    sqrt: (x) => divide(1, inverseSqrt(x)),
    log: (x) => log(x, machine),
    tanh: (x) => tanh(x, machine),
    erf: (x) => erf(x, machine),
    // No logarithm is negative at 1 or above, or a root of it would be NaN.
    softplus: (x) => (x > 20 ? x : Math.max(log(round(1 + exp(x)), machine), 0)),
    silu: (x) => x * load(sigmoid(x)),
    gelu: (x) => 0.5 * x * round(1 + load(erf(round(x * round(Math.SQRT1_2)), machine))),
    geluTanh: (x) => {
      const cubic = round(x + round(round(0.044715) * round(round(x * x) * x)));
      return x * load(sigmoid(2 * round(round(Math.sqrt(2 / Math.PI)) * cubic)));
    },
  };
}

export function largestOf(scores: Float64Array): number {
  return scores.reduce((a, b) => Math.max(a, b), -Infinity);
}

/** exp(score − largest), which is 0 for a masked score even where all are masked. */
export function weightOf(score: number, largest: number, machine: Machine): number {
  return score === -Infinity ? 0 : machine.exp(machine.round(score - largest));
}

export function twoPassSoftmax(scores: Float64Array, machine: Machine): Float64Array {
  const largest = largestOf(scores);
  const weights = scores.map((score) => machine.load(weightOf(score, largest, machine)));
  const sum = total(machine, weights);
  return weights.map((weight) => machine.divide(weight, sum));
}

export function onlineSoftmax(scores: Float64Array, machine: Machine): Float64Array {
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
