import type {
  Arithmetic,
  EdgeCase,
  Family,
  FaultOf,
  InputsOf,
  OperandTable,
  OutputsOf,
  ParamsOf,
  Workload,
} from '@opdiff/harness/spec';
import { CONVENTIONS, choice, OpSpec, valuesOf } from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { NORM_CASES, normFamilies } from './norm.cases.ts';
import { normFaults } from './norm.faults.ts';
import { EPS, NORM_SIZES, normalizeRows, type SquaredDivisor } from './normalize.ts';

const params = {
  ...NORM_SIZES,
  eps: EPS,
  eps_mode: choice('eps is added inside the root, or is the least that the root may be', ['inside', 'floor']),
  act_type: CONVENTIONS.act_type,
};
export type Params = ParamsOf<typeof params>;

const operands = {
  x: { access: 'read', type: 'act_type', shape: ({ rows, cols }) => ({ rows, cols }) },
  y: { access: 'write', type: 'act_type', shape: ({ rows, cols }) => ({ rows, cols }) },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

function divisorOf({ eps, eps_mode }: Params): SquaredDivisor {
  return (squares) => (eps_mode === 'inside' ? squares + eps : Math.max(squares, eps * eps));
}

export class L2Norm extends OpSpec<typeof params, Operands> {
  readonly name = 'l2_norm';
  readonly formula = 'inside: y = x / √(Σx² + eps); floor: y = x / max(√Σx², eps)';
  readonly bound = '|y|·(R(x²) / 2v + 22u), where v is the square of the divisor and R bounds a sum';
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = normFamilies<Params, Operands>(
    (x) => ({ x }),
    (params) => Math.sqrt(divisorOf(params)(0) / params.cols),
  );

  readonly cases: EdgeCase<Params>[] = [
    ...NORM_CASES,
    { why: 'a floor that is never reached', eps_mode: 'floor', cols: 128 },
    { why: 'rows on either side of the floor', eps_mode: 'floor', eps: 0.01, input: 'tiny' },
    { why: 'rows on either side of a small floor', eps_mode: 'floor', input: 'tiny' },
    { why: 'only the floor keeps a zero row finite', eps_mode: 'floor', input: 'zeros' },
  ];

  override readonly faults: FaultOf<Params, Operands>[] = normFaults(divisorOf, [
    { name: 'eps-dropped', class: 'param ignored', looksLike: 'eps is left out', divisor: (_, total) => total },
    {
      name: 'other-eps-mode',
      class: 'param ignored',
      looksLike: 'eps inside the root and eps as a floor are mixed up',
      divisor: (_, total, params) =>
        divisorOf({ ...params, eps_mode: params.eps_mode === 'inside' ? 'floor' : 'inside' })(total),
    },
    {
      name: 'mean-for-sum',
      class: 'formula',
      looksLike: 'the sum of squares is divided by cols, as in rms_norm',
      divisor: (_, total, { cols }, right) => right(total / cols),
    },
  ]);

  override readonly workload: Workload<Params> = { shapes: [{ rows: 16 * PROMPT, cols: 128 }] };

  override honestVariants = async () => (await import('./norms.honest.ts')).l2NormVariants;

  reference(inputs: InputsOf<Operands>, params: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    return { y: normalizeRows(valuesOf(inputs.x), params.cols, divisorOf(params), arithmetic) };
  }
}

export const L2_NORM = new L2Norm();
