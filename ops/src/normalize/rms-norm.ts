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
import { CONVENTIONS, flag, mapValues, OpSpec, operandRadius, real, U, uniform, valuesOf } from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { NORM_CASES, normFamilies } from './norm.cases.ts';
import { MEAN_MISTAKES, normFaults } from './norm.faults.ts';
import { EPS, multiplyBy, NORM_SIZES, normalizeRows, rootMeanSquare } from './normalize.ts';

const params = {
  ...NORM_SIZES,
  eps: EPS,
  weight_offset: real('added to each weight', { default: 0, draws: [1, 0.5] }),
  has_weight: flag('the result is scaled by a weight for each column', true),
  act_type: CONVENTIONS.act_type,
  in_place: CONVENTIONS.in_place,
  strided: CONVENTIONS.strided,
};
export type Params = ParamsOf<typeof params>;

const operands = {
  x: { access: 'read', type: 'act_type', shape: ({ rows, cols }) => ({ rows, cols }), padded: true },
  weight: { access: 'read', type: 'f32', shape: ({ cols }) => ({ cols }), present: ({ has_weight }) => has_weight },
  y: { access: 'write', type: 'act_type', shape: ({ rows, cols }) => ({ rows, cols }), padded: true },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

export class RmsNorm extends OpSpec<typeof params, Operands> {
  readonly name = 'rms_norm';
  readonly formula = 'y = x / √(mean(x²) + eps), times weight_offset + weight if there is a weight';
  readonly bound =
    '|y|·(R(x²) / (2·cols·v) + 24u) + 2u·|x|·(|weight_offset| + |weight|)/√v, where v = mean(x²) + eps and R bounds a sum';
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = normFamilies<Params, Operands>(
    (x) => ({ x, weight: uniform(-2, 2) }),
    ({ eps }) => Math.sqrt(eps),
  );

  readonly cases: EdgeCase<Params>[] = [
    ...NORM_CASES,
    { why: 'weights count from 1, as in Qwen3.5', cols: 256, weight_offset: 1 },
    { why: 'an offset is a number, not a switch', rows: 1, cols: 8, weight_offset: 0.5 },
    { why: 'no weight, as for the heads of DeepSeek-V4', rows: 4, cols: 512, has_weight: false },
    { why: 'with no weight the offset does not count', has_weight: false, weight_offset: 0.5 },
  ];

  override readonly faults: FaultOf<Params, Operands>[] = [
    ...normFaults(rootMeanSquare, MEAN_MISTAKES),
    {
      name: 'weight-ignored',
      class: 'formula',
      looksLike: 'the weight is left out',
      outputs: ({ reference }) => reference({ inputs: { weight: undefined }, params: { has_weight: false } }),
    },
    {
      name: 'offset-always-one',
      class: 'param ignored',
      looksLike: 'the result is scaled by 1 + weight, whatever weight_offset is',
      outputs: ({ reference }) => reference({ params: { weight_offset: 1 } }),
    },
    {
      name: 'mean-taken-off',
      class: 'formula',
      looksLike: "the row's mean is taken off first, as in a layer norm",
      outputs: ({ inputs, params: { rows, cols }, reference }) => {
        const means = new Float64Array(rows);
        for (const [index, value] of valuesOf(inputs.x).entries()) means[Math.floor(index / cols)] += value / cols;
        return reference({
          inputs: { x: mapValues(inputs.x, (value, index) => value - means[Math.floor(index / cols)]) },
        });
      },
    },
  ];

  override readonly workload: Workload<Params> = { shapes: [{ rows: PROMPT, cols: 1024 }] };

  override honestVariants = async () => (await import('./norms.honest.ts')).rmsNormVariants;

  reference(inputs: InputsOf<Operands>, params: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    const { cols, weight_offset } = params;
    const y = normalizeRows(valuesOf(inputs.x), cols, rootMeanSquare(params), arithmetic);
    if (inputs.weight === undefined) return { y };
    const weight = valuesOf(inputs.weight);
    const value = weight.map((each) => weight_offset + each);
    const radius = weight.map((each) => {
      // A kernel may multiply by the offset and by the weight apart, and then their sum's errors do not cancel.
      const size = Math.abs(weight_offset) + Math.abs(each);
      return 2 * U * size + 2 * operandRadius(size, arithmetic);
    });
    return { y: multiplyBy(y, { value, radius }, arithmetic) };
  }
}

export const RMS_NORM = new RmsNorm();
