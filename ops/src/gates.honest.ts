/** Softplus and sigmoid as kernels write them. */

import { type Functions, f32, loose } from '@opdiff/harness/simulate/arithmetic';
import { U, ulp } from '@opdiff/harness/spec';

export interface GateFunctions extends Functions {
  softplus(x: number): number;
  sigmoid(x: number): number;
}

/** As far off as WGSL allows, its own rounding included: 2⁻²¹ from 0.5 to 2, and 3 ulp elsewhere. */
function looseLog(x: number, direction: 1 | -1): number {
  const value = Math.log(x);
  const error = x >= 0.5 && x <= 2 ? 7.5 * U : 2.5 * ulp('f32', value);
  // No logarithm is negative at 1 or above, or a root of it would be NaN.
  return Math.max(f32(value + direction * error), 0);
}

/** With no log1p, and every function at its limit in one direction. */
export function looseGates(direction: 1 | -1): GateFunctions {
  const functions = loose(direction);
  return {
    ...functions,
    softplus: (x) => (x > 20 ? x : looseLog(f32(1 + functions.exp(x)), direction)),
    sigmoid: (x) => functions.divide(1, f32(1 + functions.exp(-x))),
  };
}

/** The overflow-free forms, with sigmoid through tanh. */
export const STABLE_GATES: GateFunctions = {
  ...loose(1),
  softplus: (x) => f32(Math.max(x, 0) + f32(Math.log(f32(1 + f32(Math.exp(-Math.abs(x))))))),
  sigmoid: (x) => f32(0.5 + 0.5 * f32(Math.tanh(x / 2))),
};
