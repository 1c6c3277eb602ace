/** The hard gates in the other forms that libraries give them. */
import { MACHINES, type Machine, on } from '@opdiff/harness/simulate/machines';
import { type VariantFor, valuesOf } from '@opdiff/harness/spec';
import type { Activation } from './activation.ts';

/** `factor` times the hard sigmoid of `x`. */
type Form = (x: number, factor: number, machine: Machine) => number;

const within = (x: number, most: number): number => Math.min(Math.max(x, 0), most);

const FORMS: Readonly<Record<string, Form>> = {
  relu6: (x, factor, { load, divide }) => divide(load(factor * within(load(x + 3), 6)), 6),
  slope: (x, factor, { load, round }) => round(factor * within(load(load(x * load(1 / 6)) + 0.5), 1)),
};

export const VARIANTS = Object.entries(FORMS).flatMap(([name, form]) =>
  [MACHINES.looseLow, MACHINES.bf16].map(
    (machine): VariantFor<Activation> => ({
      ...on(name, machine),
      accepts: { curve: ['hardsigmoid', 'hardswish'] },
      compute: ({ x }, { curve }) => ({
        y: valuesOf(x)
          .map(machine.load)
          .map((element) => form(element, curve === 'hardswish' ? element : 1, machine)),
      }),
    }),
  ),
);
