import type { FormulaCase, FormulaFamily, FormulaFault, FormulaInputs, FormulaTensor } from '@opdiff/harness/spec';
import { CONVENTIONS, FormulaSpec, uniform, wideRange } from '@opdiff/harness/spec';
import { FEED_FORWARD, PROMPT } from '../bench-sizes.ts';
import { COUNT, COUNT_CASES, extremes } from './pointwise.ts';

export class SiluMul extends FormulaSpec {
  readonly name = 'silu_mul';
  readonly params = { count: COUNT, act_type: CONVENTIONS.act_type };
  readonly inputs = { gate: ['count'], up: ['count'] };

  compute({ gate, up }: FormulaInputs<SiluMul>): FormulaTensor {
    return gate.silu().mul(up);
  }

  override readonly derives = ['probes', 'faults', 'variants'] as const;
  override readonly workload = { shapes: [{ count: PROMPT * FEED_FORWARD.rows }] };

  override readonly families: Record<string, FormulaFamily<SiluMul>> = {
    uniform: { about: 'gates in ±6', draw: () => ({ gate: uniform(-6, 6), up: uniform(-2, 2) }) },
    extremes: {
      about: 'gates at which an exponential overflows',
      draw: () => ({ gate: extremes, up: uniform(-2, 2) }),
    },
    wide_range: { about: 'sizes from 2⁻¹² to 2⁷', draw: () => ({ gate: wideRange(-12, 7), up: wideRange(-12, 7) }) },
  };

  override readonly cases: FormulaCase<SiluMul>[] = [
    ...COUNT_CASES,
    { why: 'exponentials overflow', count: 64, input: 'extremes' },
    { why: 'gates near zero and far from it', count: 512, input: 'wide_range' },
    { why: 'indices past 2²⁴, and more than 65,535 workgroups of 256', level: 'full', count: 2 ** 24 + 3 },
  ];

  override readonly faults: FormulaFault<SiluMul>[] = [
    {
      name: 'operands-swapped',
      class: 'formula',
      looksLike: 'silu is applied to up instead of gate',
      compute: ({ gate, up }) => up.silu().mul(gate),
    },
  ];
}

export const SILU_MUL = new SiluMul();
