import { valuesOf } from '@opdiff/harness/spec';
import type { Operands, Params } from './elementwise.ts';
import { sigmoidVariants } from './sigmoids.honest.ts';

export const elementwiseVariants = sigmoidVariants<Params, Operands>(
  (inputs, { cols, operation, broadcast }, sigmoid, machine) => {
    const others = valuesOf(inputs.b).map(machine.load);
    const y = valuesOf(inputs.a)
      .map(machine.load)
      .map((a, i) => {
        const b = others[{ none: i, row: i % cols, column: Math.floor(i / cols) }[broadcast]];
        if (operation === 'add') return machine.round(a + b);
        return machine.round(a * (operation === 'gate' ? machine.load(sigmoid(b, machine)) : b));
      });
    return { y };
  },
);
