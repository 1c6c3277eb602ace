/** Softplus and sigmoid as kernels write them. */

import { type Functions, f32, loose } from '@opdiff/harness/simulate/arithmetic';
import { type DeviceFunctions, deviceFunctions } from '@opdiff/harness/simulate/functions';
import { MACHINES } from '@opdiff/harness/simulate/machines';

export interface GateFunctions extends Functions {
  softplus(x: number): number;
  sigmoid(x: number): number;
}

/** With no log1p, and every function at its limit in one direction. */
export function looseGates(direction: 1 | -1): GateFunctions {
  const machine = direction > 0 ? MACHINES.looseHigh : MACHINES.looseLow;
  const { softplus, sigmoid } = deviceFunctions(machine, 'exp') as Required<DeviceFunctions>;
  return { ...machine, softplus: (x) => softplus(x, x), sigmoid: (x) => sigmoid(x, x) };
}

/** The overflow-free forms, with sigmoid through tanh. */
export const STABLE_GATES: GateFunctions = {
  ...loose(1),
  softplus: (x) => f32(Math.max(x, 0) + f32(Math.log(f32(1 + f32(Math.exp(-Math.abs(x))))))),
  sigmoid: (x) => f32(0.5 + 0.5 * f32(Math.tanh(x / 2))),
};
