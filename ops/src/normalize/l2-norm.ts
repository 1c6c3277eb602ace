import type { FormulaCase, FormulaFault, FormulaInputs, FormulaParams, FormulaTensor } from '@opdiff/harness/spec';
import { CONVENTIONS, choice, FormulaSpec } from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { ROWS_PAST_DISPATCH_LIMIT } from '../fault-tools.ts';
import { EPS, NORM_CASES, NORM_SIZES, normFamilies } from './norm.ts';

export class L2Norm extends FormulaSpec {
  readonly name = 'l2_norm';
  readonly params = {
    ...NORM_SIZES,
    eps: EPS,
    eps_mode: choice('eps is added inside the root, or is the least that the root may be', ['inside', 'floor']),
    act_type: CONVENTIONS.act_type,
    strided: CONVENTIONS.strided,
  };
  readonly inputs = { x: ['rows', 'cols'] };

  compute({ x }: FormulaInputs<L2Norm>, { eps, eps_mode }: FormulaParams<L2Norm>): FormulaTensor {
    const squares = x.square().sum(-1, true);
    return x.div(eps_mode === 'inside' ? squares.add(eps).sqrt() : squares.sqrt().maximum(eps));
  }

  override readonly derives = ['probes', 'faults', 'variants'] as const;
  override readonly workload = { shapes: [{ rows: 16 * PROMPT, cols: 128 }] };

  override readonly families = normFamilies(
    (x) => ({ x }),
    ({ eps, eps_mode, cols }: FormulaParams<L2Norm>) => Math.sqrt((eps_mode === 'inside' ? eps : eps * eps) / cols),
  );

  override readonly cases: FormulaCase<L2Norm>[] = [
    ...NORM_CASES,
    { why: 'a floor that is never reached', eps_mode: 'floor', cols: 128 },
    { why: 'rows on either side of the floor', eps_mode: 'floor', eps: 0.01, input: 'tiny' },
    { why: 'rows on either side of a small floor', eps_mode: 'floor', input: 'tiny' },
    { why: 'only the floor keeps a zero row finite', eps_mode: 'floor', input: 'zeros' },
  ];

  override readonly faults: FormulaFault<L2Norm>[] = [
    ROWS_PAST_DISPATCH_LIMIT,
    {
      name: 'other-eps-mode',
      class: 'param ignored',
      looksLike: 'eps inside the root and eps as a floor are mixed up',
      compute: (inputs, params) =>
        this.compute(inputs, { ...params, eps_mode: params.eps_mode === 'inside' ? 'floor' : 'inside' }),
    },
    {
      name: 'mean-for-sum',
      class: 'formula',
      looksLike: 'the sum of squares is divided by cols, as in rms_norm',
      compute: ({ x }, params) =>
        this.compute({ x: x.div(Math.sqrt(params.cols)) }, params).mul(Math.sqrt(params.cols)),
    },
  ];
}

export const L2_NORM = new L2Norm();
