import type { FormulaFault, FormulaInputs, FormulaParams, FormulaTensor } from '@opdiff/harness/spec';
import { CONVENTIONS, convention, FormulaSpec, uniform, valuesOf } from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { ROWS_PAST_DISPATCH_LIMIT, WORKGROUP_LIMIT } from '../fault-tools.ts';
import { EPS, NORM_CASES, NORM_SIZES, normFamilies, rmsNormalized } from './norm.ts';

export class AddRmsNorm extends FormulaSpec {
  readonly name = 'add_rms_norm';
  readonly params = {
    ...NORM_SIZES,
    eps: EPS,
    act_type: CONVENTIONS.act_type,
    in_place: convention('y is x, and sum is residual', [false, true]),
    strided: CONVENTIONS.strided,
  };
  readonly inputs = { x: ['rows', 'cols'], residual: ['rows', 'cols'], weight: ['cols'] };
  override readonly inPlace = { y: 'x', sum: 'residual' };

  compute(
    { x, residual, weight }: FormulaInputs<AddRmsNorm>,
    { eps }: FormulaParams<AddRmsNorm>,
  ): Record<'sum' | 'y', FormulaTensor> {
    const sum = x.add(residual);
    return { sum, y: rmsNormalized(sum, eps).mul(weight) };
  }

  override readonly derives = ['probes', 'faults', 'variants'] as const;
  override readonly workload = { shapes: [{ rows: PROMPT, cols: 1024 }] };

  override readonly families = normFamilies((x) => ({ x, residual: x, weight: uniform(-2, 2) }));

  override readonly cases = [...NORM_CASES, { why: 'both inputs are overwritten', in_place: true }];

  override readonly faults: FormulaFault<AddRmsNorm>[] = [
    {
      ...ROWS_PAST_DISPATCH_LIMIT,
      outputs: ({ params: { cols }, before, reference }) => {
        const outputs = reference();
        const start = WORKGROUP_LIMIT * cols;
        if (outputs.y.value.length <= start) return undefined;
        for (const [name, { value, radius }] of Object.entries(outputs)) {
          value.set(valuesOf(before(name)).subarray(start), start);
          radius?.fill(0, start);
        }
        return outputs;
      },
    },
    {
      name: 'norm-of-x-alone',
      class: 'formula',
      looksLike: 'x is normalized without the residual',
      compute: ({ x, residual, weight }, { eps }) => ({ sum: x.add(residual), y: rmsNormalized(x, eps).mul(weight) }),
    },
    {
      name: 'sum-is-residual',
      class: 'formula',
      looksLike: 'y is right, but sum holds the residual without x',
      compute: (inputs, params) => ({ ...this.compute(inputs, params), sum: inputs.residual }),
    },
    {
      name: 'outputs-swapped',
      class: 'wiring',
      looksLike: 'sum and y change places',
      compute: (inputs, params) => {
        const { sum, y } = this.compute(inputs, params);
        return { sum: y, y: sum };
      },
    },
    {
      name: 'x-added-twice',
      class: 'state between calls',
      looksLike: 'in place, the second pass adds x to a residual that already holds the sum',
      compute: ({ x, residual, weight }, { eps, in_place }) => {
        const sum = x.add(residual);
        const factor = sum.square().mean(-1, true).add(eps).rsqrt();
        return in_place ? { sum, y: sum.add(x).mul(factor).mul(weight) } : undefined;
      },
    },
    {
      name: 'weight-from-one',
      class: 'formula',
      looksLike: 'the result is scaled by 1 + weight',
      compute: (inputs, params) => this.compute({ ...inputs, weight: inputs.weight.add(1) }, params),
    },
  ];
}

export const ADD_RMS_NORM = new AddRmsNorm();
