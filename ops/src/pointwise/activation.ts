import type { FormulaCase, FormulaFamily, FormulaInputs, FormulaParams, FormulaTensor } from '@opdiff/harness/spec';
import { CONVENTIONS, choice, FormulaSpec, uniform, wideRange } from '@opdiff/harness/spec';
import { FEED_FORWARD, PROMPT } from '../bench-sizes.ts';
import { COUNT, COUNT_CASES, extremes } from './pointwise.ts';

export class Activation extends FormulaSpec {
  readonly name = 'activation';
  readonly params = {
    count: COUNT,
    curve: choice('the function', ['gelu_tanh', 'gelu_erf', 'silu']),
    act_type: CONVENTIONS.act_type,
    in_place: CONVENTIONS.in_place,
  };
  readonly inputs = { x: ['count'] };

  compute({ x }: FormulaInputs<Activation>, { curve }: FormulaParams<Activation>): FormulaTensor {
    return curve === 'silu' ? x.silu() : x.gelu(curve === 'gelu_tanh' ? 'tanh' : 'none');
  }

  override readonly derives = ['probes', 'faults', 'variants'] as const;
  override readonly workload = { shapes: [{ count: PROMPT * FEED_FORWARD.rows }] };

  override readonly families: Record<string, FormulaFamily<Activation>> = {
    uniform: { about: 'elements in ±6', draw: () => ({ x: uniform(-6, 6) }) },
    extremes: { about: 'elements at which an exponential overflows', draw: () => ({ x: extremes }) },
    wide_range: { about: 'sizes from 2⁻¹² to 2¹²', draw: () => ({ x: wideRange(-12, 12) }) },
  };

  override readonly cases: FormulaCase<Activation>[] = [
    ...COUNT_CASES,
    ...this.params.curve.values.flatMap((curve) => [
      { why: 'the whole bend of the curve', curve, count: 1025 },
      { why: 'exponentials overflow', curve, count: 64, input: 'extremes' },
      { why: 'elements near zero and far from it', curve, input: 'wide_range' },
    ]),
  ];
}

export const ACTIVATION = new Activation();
