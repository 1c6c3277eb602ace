import type { FormulaCase, FormulaFault, FormulaInputs, FormulaParams, FormulaTensor } from '@opdiff/harness/spec';
import { CONVENTIONS, FormulaSpec, flag, real, uniform } from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { ROWS_PAST_DISPATCH_LIMIT } from '../fault-tools.ts';
import { EPS, NORM_CASES, NORM_SIZES, normFamilies, rmsNormalized } from './norm.ts';

export class RmsNorm extends FormulaSpec {
  readonly name = 'rms_norm';
  readonly params = {
    ...NORM_SIZES,
    eps: EPS,
    weight_offset: real('added to each weight', { default: 0, draws: [1, 0.5] }),
    has_weight: flag('the result is scaled by a weight for each column', true),
    act_type: CONVENTIONS.act_type,
    in_place: CONVENTIONS.in_place,
    strided: CONVENTIONS.strided,
  };
  readonly inputs = { x: ['rows', 'cols'], weight: { shape: ['cols'], type: 'f32', when: 'has_weight' } } as const;

  compute({ x, weight }: FormulaInputs<RmsNorm>, { eps, weight_offset }: FormulaParams<RmsNorm>): FormulaTensor {
    const normalized = rmsNormalized(x, eps);
    return weight === undefined ? normalized : normalized.mul(weight.add(weight_offset));
  }

  override readonly derives = ['probes', 'faults', 'variants'] as const;
  override readonly workload = { shapes: [{ rows: PROMPT, cols: 1024 }] };

  override readonly families = normFamilies((x) => ({ x, weight: uniform(-2, 2) }));

  override readonly cases: FormulaCase<RmsNorm>[] = [
    ...NORM_CASES,
    { why: 'weights count from 1, as in Qwen3.5', cols: 256, weight_offset: 1 },
    { why: 'an offset is a number, not a switch', rows: 1, cols: 8, weight_offset: 0.5 },
    { why: 'no weight, as for the heads of DeepSeek-V4', rows: 4, cols: 512, has_weight: false },
    { why: 'with no weight the offset does not count', has_weight: false, weight_offset: 0.5 },
  ];

  override readonly faults: FormulaFault<RmsNorm>[] = [
    ROWS_PAST_DISPATCH_LIMIT,
    {
      name: 'weight-ignored',
      class: 'formula',
      looksLike: 'the weight is left out',
      compute: ({ x }, params) => this.compute({ x }, params),
    },
    {
      name: 'offset-always-one',
      class: 'param ignored',
      looksLike: 'the result is scaled by 1 + weight, whatever weight_offset is',
      compute: (inputs, params) => this.compute(inputs, { ...params, weight_offset: 1 }),
    },
    {
      name: 'mean-taken-off',
      class: 'formula',
      looksLike: "the row's mean is taken off first, as in a layer norm",
      compute: ({ x, weight }, params) => this.compute({ x: x.sub(x.mean(-1, true)), weight }, params),
    },
  ];
}

export const RMS_NORM = new RmsNorm();
