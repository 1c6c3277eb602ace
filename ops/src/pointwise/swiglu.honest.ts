import { valuesOf } from '@opdiff/harness/spec';
import type * as Clamped from './clamped-swiglu.ts';
import { sigmoidVariants, siluBy } from './sigmoids.honest.ts';
import type * as Plain from './silu-mul.ts';

export const siluMulVariants = sigmoidVariants<Plain.Params, Plain.Operands>((inputs, _, sigmoid, machine) => {
  const up = valuesOf(inputs.up).map(machine.load);
  return { y: valuesOf(inputs.gate).map((gate, i) => machine.round(siluBy(sigmoid, gate, machine) * up[i])) };
});

export const clampedSwigluVariants = sigmoidVariants<Clamped.Params, Clamped.Operands>(
  (inputs, params, sigmoid, machine) => {
    const limit = machine.round(params.limit);
    const up = valuesOf(inputs.up).map((value) =>
      machine.load(Math.abs(value) > limit ? Math.sign(value) * limit : value),
    );
    const gates = valuesOf(inputs.gate).map((gate) => Math.min(gate, limit));
    return { y: gates.map((gate, i) => machine.round(siluBy(sigmoid, gate, machine) * up[i])) };
  },
);
