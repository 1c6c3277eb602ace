import type { FormulaFault, FormulaInputs, FormulaParams, FormulaTensor } from '@opdiff/harness/spec';
import { CONVENTIONS, FormulaSpec, uniform } from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { ROWS_PAST_DISPATCH_LIMIT } from '../fault-tools.ts';
import { extremes } from '../pointwise/pointwise.ts';
import { EPS, NORM_CASES, NORM_SIZES, normFamilies, rmsNormalized } from './norm.ts';

export class GatedNorm extends FormulaSpec {
  readonly name = 'gated_norm';
  readonly params = { ...NORM_SIZES, eps: EPS, act_type: CONVENTIONS.act_type, strided: CONVENTIONS.strided };
  readonly inputs = { x: ['rows', 'cols'], gate: ['rows', 'cols'], weight: { shape: ['cols'], type: 'f32' } } as const;

  compute({ x, gate, weight }: FormulaInputs<GatedNorm>, { eps }: FormulaParams<GatedNorm>): FormulaTensor {
    return rmsNormalized(x, eps).mul(weight).mul(gate.silu());
  }

  override readonly derives = ['probes', 'faults', 'variants'] as const;
  override readonly workload = { shapes: [{ rows: 16 * PROMPT, cols: 128 }] };

  override readonly families = {
    ...normFamilies((x) => ({ x, gate: uniform(-6, 6), weight: uniform(-2, 2) })),
    extremes: {
      about: 'gates at which an exponential overflows',
      draw: () => ({ x: uniform(-2, 2), gate: extremes, weight: uniform(-2, 2) }),
    },
  };

  override readonly cases = [...NORM_CASES, { why: 'exponentials overflow', input: 'extremes' }];

  override readonly faults: FormulaFault<GatedNorm>[] = [
    ROWS_PAST_DISPATCH_LIMIT,
    {
      name: 'gate-before-norm',
      class: 'formula',
      looksLike: 'x is gated before it is normalized',
      compute: ({ x, gate, weight }, { eps }) => rmsNormalized(x.mul(gate.silu()), eps).mul(weight),
    },
    {
      name: 'weight-from-one',
      class: 'formula',
      looksLike: 'the result is scaled by 1 + weight',
      compute: (inputs, params) => this.compute({ ...inputs, weight: inputs.weight.add(1) }, params),
    },
  ];
}

export const GATED_NORM = new GatedNorm();
