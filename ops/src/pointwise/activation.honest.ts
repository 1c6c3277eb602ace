import type { Machine } from '@opdiff/harness/simulate/machines';
import { valuesOf } from '@opdiff/harness/spec';
import type { Operands, Params } from './activation.ts';
import { sigmoidVariants, siluBy } from './sigmoids.honest.ts';

/** Abramowitz and Stegun's 7.1.26, highest power first. */
const ERF_COEFFICIENTS = [1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592];
const ERF_STRETCH = 0.3275911;

function erf(x: number, { round, divide, exp }: Machine): number {
  const t = divide(1, round(1 + round(round(ERF_STRETCH) * Math.abs(x))));
  const polynomial = ERF_COEFFICIENTS.reduce((sum, coefficient) => round(round(sum + round(coefficient)) * t), 0);
  return Math.sign(x) * round(1 - round(polynomial * exp(-round(x * x))));
}

export const activationVariants = sigmoidVariants<Params, Operands>((inputs, { curve }, sigmoid, machine) => {
  const { round, load } = machine;
  const y = valuesOf(inputs.x)
    .map(load)
    .map((x) => {
      if (curve === 'silu') return siluBy(sigmoid, x, machine);
      if (curve === 'gelu_erf') return round(0.5 * x * round(1 + load(erf(round(x * round(Math.SQRT1_2)), machine))));
      const cubic = round(x + round(round(0.044715) * round(round(x * x) * x)));
      return round(x * load(sigmoid(2 * round(round(Math.sqrt(2 / Math.PI)) * cubic), machine)));
    });
  return { y };
});
