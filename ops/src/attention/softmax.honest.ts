import { MACHINES, type Machine, on } from '@opdiff/harness/simulate/machines';
import { type VariantOf, valuesOf } from '@opdiff/harness/spec';
import type { Operands, Params } from './softmax.ts';
import { online, throughLogarithm, twoPass } from './softmax-methods.honest.ts';

function variant(name: string, method: typeof twoPass, machine: Machine): VariantOf<Params, Operands> {
  return {
    ...on(name, machine),
    compute: ({ x }, { cols, scale }) => {
      const y = valuesOf(x).map((value) => machine.round(machine.load(value) * machine.round(scale)));
      for (let start = 0; start < y.length; start += cols)
        y.set(method(y.subarray(start, start + cols), machine), start);
      return { y };
    },
  };
}

export const softmaxVariants = [
  variant('two-pass', twoPass, MACHINES.plain),
  variant('two-pass', twoPass, MACHINES.looseLow),
  variant('online', online, MACHINES.looseHigh),
  variant('log-sum-exp', throughLogarithm, MACHINES.looseLow),
  variant('two-pass', twoPass, MACHINES.bf16),
  variant('online', online, MACHINES.allF16),
];
