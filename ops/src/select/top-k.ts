import type { Arithmetic, ForOutputs, InputsOf, OperandTable, OutputsOf, ParamsOf, Tensor } from '@opdiff/harness/spec';
import { CONVENTIONS, exact, flag, mapValues, OpSpec, size, valuesOf } from '@opdiff/harness/spec';
import { each } from '../each.ts';
import { withChanged, withResult } from '../fault-tools.ts';
import { rowOf, stackRows } from '../rows.ts';
import { largest, NONE, nearestChoice, storedRanking } from './choice.ts';
import { rankingFaults } from './ranking-faults.ts';
import { MASK_CASES, SCORE_FAMILIES } from './score-rows.ts';

const params = {
  rows: size('rows, each with its own answer', { default: 1, drawUpTo: 9, typical: [1] }),
  cols: size('scores in a row', { default: 65, drawUpTo: 1100, typical: [256, 1024], largest: 262_144 }),
  k: size('how many to choose; it may exceed cols', { default: 6, drawUpTo: 40, typical: [6, 8, 512] }),
  has_lengths: flag('only the first lengths[r] columns of row r count', false),
  ties: CONVENTIONS.ties,
  act_type: CONVENTIONS.act_type,
  strided: CONVENTIONS.strided,
};
type Params = ParamsOf<typeof params>;

const operands = {
  x: { access: 'read', type: 'act_type', shape: ({ rows, cols }) => ({ rows, cols }), padded: true },
  lengths: { access: 'read', type: 'i32', shape: ({ rows }) => ({ rows }), present: (p) => p.has_lengths },
  indices: { access: 'write', type: 'i32', shape: ({ rows, k }) => ({ rows, k }) },
} satisfies OperandTable<Params>;
type Operands = typeof operands;
type Spec = OpSpec<typeof params, Operands>;

const MAX_CHOSEN = 8192;

/** Gives the scores that count in each row. */
function rowsOf({ x, lengths }: InputsOf<Operands>, cols: number): (row: number) => Float64Array {
  const values = valuesOf(x);
  return (row) => rowOf(values, row, cols, Math.max(0, Math.min(lengths?.data[row] ?? cols, cols)));
}

export class TopK extends OpSpec<typeof params, Operands> {
  readonly name = 'top_k';
  readonly formula = 'indices[r] = the columns of the k largest x[r, c], in any order, and −1 for each slot left over';
  readonly bound = 'exact, as a set; scores that the declared precision cannot tell apart may win either way';
  readonly params = params;
  readonly operands = operands;
  readonly families: Spec['families'] = SCORE_FAMILIES;

  readonly cases: Spec['cases'] = [
    { why: 'one of one', cols: 1, k: 1 },
    { why: 'k is 1', rows: 3, cols: 33, k: 1 },
    ...each({ why: 'k around cols', rows: 2, cols: 8, k: [7, 8, 9] }),
    { why: 'most slots stay empty', rows: 2, cols: 3, k: 70 },
    ...each({ why: 'the last column wins, around a tile', cols: [63, 64, 65, 257], input: 'diagonal' }),
    { why: 'a winner on each side of every tile edge', rows: 20, cols: 300, k: 2, input: 'boundaries' },
    { why: 'all winners are neighbours', cols: 200, k: 33, input: 'ascending' },
    { why: "DeepSeek-V4's experts", rows: 3, cols: 256, k: 6 },
    { why: 'k past one workgroup', cols: 400, k: 257 },
    { why: 'negative scores are chosen too', rows: 2, cols: 70, input: 'negative' },
    { why: 'the cut lies below zero', rows: 2, cols: 20, k: 15 },
    { why: 'a finite mark for "taken" is too high', cols: 40, input: 'very_negative' },
    { why: 'ties above the cut and at it', rows: 4, cols: 30, k: 9, input: 'ties' },
    { why: 'ties at the cut, far apart', rows: 6, cols: 700, k: 3, input: 'far_ties' },
    { why: 'a tie at the edge of each tile size', rows: 12, cols: 1031, k: 2, input: 'edge_ties' },
    { why: 'one thread meets every winner', cols: 8200, k: 8, input: 'one_thread' },
    { why: 'many are chosen, and many are not', rows: 2, cols: 600, k: 261 },
    ...MASK_CASES,
    { why: 'a mask within a length', rows: 5, cols: 70, has_lengths: true, input: 'masked' },
    { why: 'padded rows', rows: 3, cols: 33, strided: true },
    { why: '−0 equals +0', rows: 8, cols: 16, k: 3, input: 'signed_zeros' },
    { why: 'scores must not be rounded', rows: 3, cols: 40, input: 'close' },
    { why: 'rows that are empty, shorter than k, and whole', rows: 12, cols: 12, has_lengths: true },
    { why: 'one row, cut short', cols: 100, has_lengths: true, input: 'diagonal' },
    { why: 'ties within a length', rows: 5, cols: 70, has_lengths: true, input: 'ties' },
    { why: 'a row past 8,192 texels', cols: 8193, k: 2, input: 'diagonal' },
    { why: 'more rows than workgroups', rows: 65537, cols: 2, k: 1, level: 'full' },
    { why: "DeepSeek-V4's indexer", rows: 2, cols: 8192, k: 512, has_lengths: true, level: 'full' },
  ];

  override readonly faults: Spec['faults'] = [
    ...rankingFaults<OutputsOf<Operands>>(),
    {
      name: 'smallest-chosen',
      class: 'selection',
      looksLike: 'the smallest scores are chosen',
      outputs: withChanged('x', (x) => -x),
    },
    {
      name: 'equal-scores-chosen-once',
      class: 'selection',
      looksLike: 'each round looks only below the last score chosen, so equal scores are chosen once',
      outputs: ({ inputs, params: { rows, cols, k, ties } }) => {
        const scoresOf = rowsOf(inputs, cols);
        const distinct = (scores: Float64Array): number[] => {
          const ranked = largest(scores, scores.length, ties);
          const firsts = ranked.filter((column, rank) => rank === 0 || scores[column] !== scores[ranked[rank - 1]]);
          return Array.from({ length: k }, (_, slot) => firsts[slot] ?? NONE);
        };
        return { indices: exact(stackRows(rows, k, (row) => distinct(scoresOf(row)))) };
      },
    },
    {
      name: 'taken-marked-with-infinity',
      class: 'selection',
      looksLike: 'a chosen score is overwritten with −∞, so once only −∞ is left one column is chosen again and again',
      outputs: ({ inputs, params: { cols, k }, reference }) => {
        const scoresOf = rowsOf(inputs, cols);
        const isMasked = (column: number, slot: number): boolean =>
          scoresOf(Math.floor(slot / k))[column] === -Infinity;
        return {
          indices: exact(reference().indices.value.map((column, slot) => (isMasked(column, slot) ? 0 : column))),
        };
      },
    },
    {
      name: 'empty-slots-hold-zero',
      class: 'unused slots',
      looksLike: 'slots that are left over hold 0, not −1',
      outputs: withResult('indices', (index) => Math.max(index, 0)),
    },
    {
      name: 'lengths-ignored',
      class: 'unused slots',
      looksLike: 'columns past the length of a row are chosen too',
      outputs: withChanged('lengths', (_length, _row, { cols }) => cols),
    },
    {
      name: 'first-length-for-all',
      class: 'index arithmetic',
      looksLike: 'every row takes the length of the first',
      outputs: ({ inputs: { lengths }, reference }) =>
        lengths && reference({ inputs: { lengths: mapValues(lengths, () => lengths.data[0]) } }),
    },
  ];

  override readonly workload: Spec['workload'] = { shapes: [{ rows: 1, cols: 1024, k: 512 }] };

  override honestVariants = async () => (await import('./top-k.honest.ts')).topKVariants;

  override alongside(size: string, value: number): Partial<Params> {
    if (size === 'rows') return { cols: 5, k: 2 };
    if (size === 'cols') return { input: 'diagonal' };
    // Choosing takes k · cols steps, so beyond this only the slots that are left over can be counted.
    return value <= MAX_CHOSEN ? { cols: value + 37 } : {};
  }

  override work({ rows, cols, k }: Params): number {
    return rows * cols * Math.min(k, cols);
  }

  reference(inputs: InputsOf<Operands>, { rows, cols, k, ties }: Params): OutputsOf<Operands> {
    const scoresOf = rowsOf(inputs, cols);
    return { indices: exact(stackRows(rows, k, (row) => largest(scoresOf(row), k, ties))) };
  }

  override nearestAnswer(
    got: ForOutputs<Operands, Tensor>,
    inputs: InputsOf<Operands>,
    { rows, cols, k, ties }: Params,
    arithmetic: Arithmetic,
  ): OutputsOf<Operands> {
    const scoresOf = rowsOf(inputs, cols);
    const indices = valuesOf(got.indices);
    const nearest = (row: number): readonly number[] =>
      nearestChoice([...rowOf(indices, row, k)], storedRanking(scoresOf(row), inputs.x, ties, arithmetic));
    return { indices: exact(stackRows(rows, k, nearest)) };
  }
}

export const TOP_K = new TopK();
