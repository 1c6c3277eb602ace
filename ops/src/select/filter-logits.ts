import type { Arithmetic, ForOutputs, InputsOf, OperandTable, OutputsOf, ParamsOf, Tensor } from '@opdiff/harness/spec';
import { CONVENTIONS, convention, OpSpec, real, size } from '@opdiff/harness/spec';
import { each } from '../each.ts';
import { filterFamilies, LOGITS_SWEPT } from './filter-logits.families.ts';
import { filterFaults } from './filter-logits.faults.ts';
import { filtered } from './filtering.ts';

const params = {
  rows: size('rows, each with its own answer', { default: 4, drawUpTo: 9, typical: [1] }),
  cols: size('logits in a row', { default: 257, drawUpTo: 1100, typical: [256, 32000], largest: 262_144 }),
  temperature: real('divides the logits', { default: 0.7, draws: [1, 0.25, 1.5], range: 'positive' }),
  top_k: size('how many logits top-k keeps; 0 turns it off, and it may exceed cols', {
    default: 40,
    min: 0,
    drawUpTo: 100,
    typical: [1, 20, 50],
  }),
  top_p: real('the probability that top-p keeps; 1 turns it off', {
    default: 0.9,
    draws: [1, 0.6, 0.99],
    range: 'not negative',
  }),
  min_p: real("the least probability that stays, as a share of the best token's; 0 turns it off", {
    default: 0.05,
    draws: [0, 0.3, 0.9],
    range: 'not negative',
  }),
  min_p_first: convention('min-p comes before the other two filters, as in vLLM since its V1 engine', [false, true]),
  act_type: CONVENTIONS.act_type,
  in_place: CONVENTIONS.in_place,
  strided: CONVENTIONS.strided,
};
export type FilterParams = ParamsOf<typeof params>;

const shape = ({ rows, cols }: FilterParams) => ({ rows, cols });
const operands = {
  x: { access: 'read', type: 'act_type', shape, padded: true },
  y: { access: 'write', type: 'act_type', shape, padded: true },
} satisfies OperandTable<FilterParams>;
export type FilterOperands = typeof operands;
type Spec = OpSpec<typeof params, FilterOperands>;

const OFF = { temperature: 1, top_k: 0, top_p: 1, min_p: 0 };
/** Each logit with weight has over a tenth of the total, so all stay. Losing or doubling one moves the cut. */
const SWEEP = { ...OFF, top_p: 0.95, input: 'sweep' };

export class FilterLogits extends OpSpec<typeof params, FilterOperands> {
  readonly name = 'filter_logits';
  readonly formula =
    'y = x / temperature, with −∞ for the logits that three filters remove in turn. top-k keeps the top_k largest. ' +
    'Of those, with p = softmax over them alone, top-p keeps a logit if the p of the ones ranked before it add up to ' +
    'less than top_p. min-p keeps it if p ≥ min_p · max p. The largest always stays. ' +
    'x may hold −∞, but not in a whole row';
  readonly bound =
    "a quotient's, and exact for −∞. What stays is the largest logits, in a number that some rounding of the softmax and " +
    'its sums gives; where a cut falls among equal logits, any more of those may stay';
  readonly params = params;
  readonly operands = operands;
  readonly families = filterFamilies;

  readonly cases: Spec['cases'] = [
    { why: 'one logit', cols: 1 },
    ...each({ why: 'the temperature alone', cols: 65, ...OFF, temperature: [1, 0.25, 0.7] }),
    ...each({ why: 'no floor or cap on the temperature', cols: 33, ...OFF, temperature: [2 ** -10, 128] }),
    { why: 'filters that are off keep the faintest logit too', cols: 300, ...OFF, input: 'sweep' },
    ...each({ why: 'top-k around cols', cols: 8, ...OFF, top_k: [1, 7, 8, 9] }),
    ...each({ why: 'top-k alone, around a tile', rows: 2, cols: 261, ...OFF, top_k: [31, 33, 129], input: 'ladder' }),
    ...each({ why: 'top-p alone, around a tile', cols: [31, 33, 65, 1025], ...OFF, top_p: 0.6 }),
    { why: 'top-p alone, on a few likely tokens', rows: 16, cols: 70, ...OFF, top_p: 0.6, input: 'peaked' },
    { why: 'a top_p 2% off moves the cut', rows: 2, ...OFF, top_p: 0.95, input: 'ladder' },
    { why: 'a min_p 2% off moves the cut', rows: 2, ...OFF, min_p: 0.5, input: 'ladder' },
    { why: 'min-p alone', ...OFF, temperature: 0.7, min_p: 0.05 },
    ...each({ why: 'the best token stays', cols: 33, ...OFF, top_p: [0, 1e-6] }),
    { why: 'the best token stays', cols: 33, ...OFF, min_p: 1 },
    { why: 'top-p sees what top-k has left', rows: 2, ...OFF, top_k: 20, top_p: 0.6, input: 'ladder' },
    { why: 'top-p sees what min-p will remove', rows: 2, ...OFF, top_p: 0.6, min_p: 0.5, input: 'ladder' },
    {
      why: 'top-p sees what min-p has left',
      rows: 2,
      ...OFF,
      top_p: 0.6,
      min_p: 0.5,
      min_p_first: true,
      input: 'ladder',
    },
    { why: 'the filters see the temperature', rows: 2, ...OFF, temperature: 0.25, top_p: 0.6, input: 'ladder' },
    { why: 'equal logits above the cut', cols: 40, ...OFF, top_k: 6, input: 'tied_leaders' },
    ...each({ why: 'every filter', input: ['peaked', 'ties', 'flat', 'large', 'negative', 'masked', 'finite_mask'] }),
    ...each({ why: 'top-k alone', cols: 130, ...OFF, top_k: 9, input: ['ties', 'negative', 'masked', 'finite_mask'] }),
    ...each({ why: 'top-p alone', cols: 130, ...OFF, top_p: 0.6, input: ['ties', 'large', 'masked'] }),
    ...[64, 261, 1031].map((cols) => ({
      why: 'every column decides a cut',
      rows: Math.ceil(cols / LOGITS_SWEPT),
      cols,
      ...SWEEP,
    })),
    { why: 'top-p keeps more than a thousand', rows: 1, cols: 2047, ...OFF, temperature: 1.5, top_p: 0.99 },
    {
      why: 'top-p and min-p keep more than 4,096',
      rows: 1,
      cols: 4507,
      ...OFF,
      temperature: 8,
      top_p: 0.99,
      min_p: 0.05,
    },
    { why: 'top-p alone, past 16 bits', rows: 1, cols: 70_001, ...OFF, top_p: 0.6, input: 'ladder' },
    { why: 'every column decides a cut', rows: 517, cols: 4133, ...SWEEP, level: 'full' },
    {
      why: "Qwen3's vocabulary and settings",
      cols: 151_936,
      temperature: 0.6,
      top_k: 20,
      top_p: 0.95,
      min_p: 0,
      input: 'peaked',
      level: 'full',
    },
    { why: "Gemma's vocabulary, without top-k", cols: 262_144, top_k: 0, input: 'peaked', level: 'full' },
  ];

  override readonly faults = filterFaults;

  override readonly workload: Spec['workload'] = { shapes: [{ rows: 1, cols: 248_320, input: 'peaked' }] };

  override honestVariants = async () => (await import('./filter-logits.honest.ts')).filterVariants;

  override problem({ top_p, min_p }: FilterParams): string | undefined {
    if (top_p > 1) return `top_p is a probability, and must not exceed 1 (which turns it off), not ${top_p}`;
    return min_p > 1 ? `min_p must not exceed 1, which keeps only the best token, not ${min_p}` : undefined;
  }

  override alongside(size: string, value: number): Partial<FilterParams> {
    if (size === 'rows') return { cols: 3, top_k: 2 };
    if (size === 'cols') return { top_k: 40, input: 'ladder' };
    return { ...OFF, cols: value + 37 };
  }

  /** A search for a threshold reads the row many times. */
  override work({ rows, cols }: FilterParams): number {
    return 8 * rows * cols;
  }

  reference({ x }: InputsOf<FilterOperands>, p: FilterParams, arithmetic: Arithmetic): OutputsOf<FilterOperands> {
    return { y: filtered(x, p, arithmetic) };
  }

  override nearestAnswer(
    got: ForOutputs<FilterOperands, Tensor>,
    { x }: InputsOf<FilterOperands>,
    p: FilterParams,
    arithmetic: Arithmetic,
  ): OutputsOf<FilterOperands> {
    return { y: filtered(x, p, arithmetic, got.y) };
  }
}

export const FILTER_LOGITS = new FilterLogits();
