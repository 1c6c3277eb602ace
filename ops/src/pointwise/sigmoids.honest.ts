import { MACHINES, type Machine, on } from '@opdiff/harness/simulate/machines';
import type { InputsOf, VariantOf } from '@opdiff/harness/spec';

export type Sigmoid = (x: number, machine: Machine) => number;

const byExp: Sigmoid = (x, { exp, divide, round }) => divide(1, round(1 + exp(-x)));

/** The exponential's argument is never positive, so it cannot overflow. */
const bySign: Sigmoid = (x, { exp, divide, round }) => {
  const small = exp(-Math.abs(x));
  return divide(x < 0 ? small : 1, round(1 + small));
};

/** ½ + ½·tanh(x/2), with the tanh as a quotient of exponentials. Past ±15 a tanh is ±1 in f32. */
const byTanh: Sigmoid = (x, { exp, divide, round }) => {
  const half = Math.min(Math.max(x / 2, -15), 15);
  const [up, down] = [exp(half), exp(-half)];
  return round(0.5 + 0.5 * divide(round(up - down), round(up + down)));
};

export function siluBy(sigmoid: Sigmoid, x: number, machine: Machine): number {
  const loaded = machine.load(x);
  return machine.load(machine.round(loaded * sigmoid(loaded, machine)));
}

const WAYS: readonly (readonly [string, Sigmoid, Machine])[] = [
  ['exp', byExp, MACHINES.looseLow],
  ['by-sign', bySign, MACHINES.looseHigh],
  ['tanh', byTanh, MACHINES.looseHigh],
  ['exp', byExp, MACHINES.f16],
];

/** One variant of an op for each way to compute its sigmoid. */
export function sigmoidVariants<P, O>(
  compute: (
    inputs: InputsOf<O>,
    params: P,
    sigmoid: Sigmoid,
    machine: Machine,
  ) => ReturnType<VariantOf<P, O>['compute']>,
): VariantOf<P, O>[] {
  return WAYS.map(([name, sigmoid, machine]) => ({
    ...on(name, machine),
    compute: (inputs, params) => compute(inputs, params, sigmoid, machine),
  }));
}
