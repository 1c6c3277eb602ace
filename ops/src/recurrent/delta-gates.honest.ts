import { f32 } from '@opdiff/harness/simulate/arithmetic';
import { type VariantOf, valuesOf } from '@opdiff/harness/spec';
import { type GateFunctions, looseGates, STABLE_GATES } from '../gates.honest.ts';
import type { DeltaGatesOperands, DeltaGatesParams } from './delta-gates.ts';

type Variant = VariantOf<DeltaGatesParams, DeltaGatesOperands>;

function gatesWith({ exp, softplus, sigmoid }: GateFunctions): Variant['compute'] {
  return ({ a, b, rate, dt_bias }, { heads, rate_form }) => {
    const rates = valuesOf(rate).map((value) => (rate_form === 'log' ? -exp(value) : value));
    return {
      log_decay: valuesOf(a).map((value, i) => f32(rates[i % heads] * softplus(f32(value + dt_bias.data[i % heads])))),
      beta: valuesOf(b).map(sigmoid),
    };
  };
}

export const deltaGatesVariants: Variant[] = [
  { name: 'loose functions, too high', compute: gatesWith(looseGates(1)) },
  { name: 'loose functions, too low', compute: gatesWith(looseGates(-1)) },
  { name: 'sigmoid through tanh', compute: gatesWith(STABLE_GATES) },
];
