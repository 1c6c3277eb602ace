import type { FormulaCase, FormulaFault, FormulaInputs, FormulaParams, FormulaTensor } from '@opdiff/harness/spec';
import { CONVENTIONS, convention, FormulaSpec, real, size } from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { SOFTMAX_FAMILIES } from './softmax.families.ts';
import { scoresOf, weightsOf } from './softmax.formula.ts';
import { SOFTMAX_FAULTS } from './softmax.mistakes.ts';

export class Softmax extends FormulaSpec {
  readonly name = 'softmax';
  readonly params = {
    rows: size('rows', { default: 3, drawUpTo: 20, typical: [1] }),
    cols: size('elements of a row', { default: 65, drawUpTo: 1100, typical: [128, 256, 1024], largest: 262_144 }),
    scale: real('multiplies x, in which −∞ masks an element', {
      default: 1,
      draws: [0.125, 0.7, 2.5],
      range: 'positive',
    }),
    has_mask: convention('a mask is added to the scaled x', [false, true]),
    has_sinks: convention('each row has one more score, which only counts in the total', [false, true]),
    act_type: CONVENTIONS.act_type,
    in_place: CONVENTIONS.in_place,
    strided: CONVENTIONS.strided,
  };
  readonly inputs = {
    x: ['rows', 'cols'],
    mask: { shape: ['rows', 'cols'], type: 'f32', when: 'has_mask' },
    sinks: { shape: ['rows'], type: 'f32', when: 'has_sinks' },
  } as const;
  override readonly formula = [
    'y = exp(s) / Σ exp(s) along a row, where s = x·scale',
    'with has_mask=true: s = x·scale + mask. −∞ hides an element, and a row that is wholly hidden gives zeros',
    'with has_sinks=true: y = exp(s) / (exp(sinks[row]) + Σ exp(s)). A sink is not scaled',
  ].join('\n');

  compute(inputs: FormulaInputs<Softmax>, { scale }: FormulaParams<Softmax>): FormulaTensor {
    return weightsOf(scoresOf(inputs, scale), inputs);
  }

  override readonly derives = ['probes', 'faults', 'variants'] as const;
  override readonly workload = { shapes: [{ rows: PROMPT, cols: 1024 }] };

  override readonly families = SOFTMAX_FAMILIES;

  override readonly cases: FormulaCase<Softmax>[] = [
    { why: 'one element', rows: 1, cols: 1 },
    ...each({
      why: 'columns around a tile',
      rows: 2,
      cols: [2, 3, 6, 7, 31, 32, 33, 63, 64, 255, 256, 257, 1023, 1024, 1040],
    }),
    ...each({ why: 'rows past a tile', rows: [9, 65], cols: 8 }),
    { why: 'a scale of its own', cols: 5, scale: 0.125 },
    { why: 'the maximum must be scaled too', scale: 2.5, input: 'high' },
    { why: 'most exponentials underflow', cols: 300, input: 'spread' },
    { why: 'exponentials overflow unless the maximum is taken off', cols: 5, input: 'high' },
    { why: 'the maximum must not start at zero', cols: 5, input: 'low' },
    { why: 'masks and the first maximum must be below every score', cols: 33, input: 'very_negative' },
    { why: 'scaled scores below the lowest f16', cols: 33, scale: 2, input: 'very_negative' },
    ...[{ input: 'masked_below' }, { input: 'masked_below', scale: 8 }, { input: 'masked_far_below' }].map((row) => ({
      why: 'a finite mask would outweigh every score',
      cols: 33,
      ...row,
    })),
    { why: 'a sum of equal terms, past where f16 stops counting', rows: 1, cols: 4100, input: 'flat' },
    { why: 'the maximum rises from tile to tile', cols: 600, input: 'rising' },
    { why: 'the dominant element comes last', cols: 1025, input: 'dominant_last' },
    { why: 'a causal mask', rows: 9, cols: 40, input: 'causal' },
    { why: 'whole tiles are masked first', cols: 300, input: 'masked_start' },
    { why: 'a long row whose few open elements show subtle faults', rows: 1, cols: 8200, input: 'masked_start' },
    { why: 'more than 8,192 columns', rows: 1, cols: 8200 },
    { why: 'more than 65,535 rows', rows: 65_537, cols: 2 },
    { why: 'a mask, which is not scaled', has_mask: true, cols: 33, scale: 0.125 },
    ...each({ why: 'wholly hidden rows and tiles', has_mask: true, cols: [70, 8200], input: 'hidden_rows' }),
    { why: 'a mask of more than 65,535 rows', has_mask: true, rows: 65_571, cols: 2 },
    { why: 'hidden elements do not set the maximum', has_mask: true, cols: 33, input: 'hidden_peaks' },
    { why: 'only −∞ hides', has_mask: true, cols: 5, input: 'low_mask' },
    { why: 'a sink, which is not scaled', has_sinks: true, cols: 33, scale: 0.125 },
    { why: 'a sink counts once in a long row', has_sinks: true, cols: 1031 },
    { why: 'the maximum is taken off the sink too', has_sinks: true, cols: 5, input: 'high' },
    { why: 'a sink that no format rounds', has_sinks: true, rows: 4, cols: 5, input: 'exact_sinks' },
    { why: 'more than 65,535 sinks', has_sinks: true, rows: 65_571, cols: 1 },
    { why: 'a row with nothing but its sink', has_mask: true, has_sinks: true, cols: 70, input: 'hidden_rows' },
    { why: 'the vocabulary of Qwen3.5', level: 'full', rows: 2, cols: 248_320 },
    { why: 'that vocabulary, mostly masked', level: 'full', rows: 2, cols: 248_320, input: 'masked_start' },
    { why: 'the scores of a prompt', level: 'full', rows: 1025, cols: 1025, scale: 0.125, input: 'causal' },
  ];

  override readonly faults: FormulaFault<Softmax>[] = SOFTMAX_FAULTS;
}

export const SOFTMAX = new Softmax();
