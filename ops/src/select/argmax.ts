import type {
  Arithmetic,
  FaultOf,
  ForOutputs,
  InputsOf,
  OperandTable,
  OutputsOf,
  ParamsOf,
  Tensor,
} from '@opdiff/harness/spec';
import { CONVENTIONS, exact, OpSpec, size, valuesOf } from '@opdiff/harness/spec';
import { each } from '../each.ts';
import { withChanged, withResult } from '../fault-tools.ts';
import { rowOf } from '../rows.ts';
import { favourOf, nearestChoice, storedRanking } from './choice.ts';
import { rankingFaults } from './ranking-faults.ts';
import { MASK_CASES, SCORE_FAMILIES } from './score-rows.ts';

const params = {
  rows: size('rows, each with its own answer', { default: 1, drawUpTo: 9, typical: [1] }),
  cols: size('scores in a row', { default: 257, drawUpTo: 4100, typical: [256, 32000], largest: 262_144 }),
  ties: CONVENTIONS.ties,
  act_type: CONVENTIONS.act_type,
  strided: CONVENTIONS.strided,
};
type Params = ParamsOf<typeof params>;

const operands = {
  x: { access: 'read', type: 'act_type', shape: ({ rows, cols }) => ({ rows, cols }), padded: true },
  index: { access: 'write', type: 'i32', shape: ({ rows }) => ({ rows }) },
} satisfies OperandTable<Params>;
type Operands = typeof operands;
type Spec = OpSpec<typeof params, Operands>;

/** The column of the largest score in a row, among those from `first` on in steps of `step`. */
function largestColumn(x: Float64Array, row: number, { cols, ties }: Params, first = 0, step = 1): number {
  const start = row * cols;
  let best = first;
  for (let i = first + step; i < cols; i += step) {
    const isTied = x[start + i] === x[start + best];
    if (isTied ? favourOf(i, ties) > favourOf(best, ties) : x[start + i] > x[start + best]) best = i;
  }
  return best;
}

/** What a workgroup gives if each lane is right, but the reduction settles ties by lane. */
function winnerByLane(x: Float64Array, row: number, p: Params, lanes: number): number {
  const winners = Array.from({ length: lanes }, (_, lane) => largestColumn(x, row, p, lane, lanes));
  const scores = Float64Array.from(winners, (column) => x[row * p.cols + column]);
  return winners[largestColumn(scores, 0, { ...p, cols: lanes })];
}

function tiesByLane(lanes: number): FaultOf<Params, Operands> {
  return {
    name: `ties-by-lane-${lanes}`,
    class: 'selection',
    looksLike: `a reduction over ${lanes} threads settles ties by thread, not by index`,
    outputs: ({ inputs, params: p }) => {
      if (p.ties === 'any' || p.cols <= lanes) return undefined;
      const x = valuesOf(inputs.x);
      return { index: exact(Array.from({ length: p.rows }, (_, row) => winnerByLane(x, row, p, lanes))) };
    },
  };
}

export class Argmax extends OpSpec<typeof params, Operands> {
  readonly name = 'argmax';
  readonly formula = 'index[r] = the column of the largest x[r, c]';
  readonly bound = 'exact; scores that the declared precision cannot tell apart may win either way';
  readonly params = params;
  readonly operands = operands;
  readonly families: Spec['families'] = SCORE_FAMILIES;

  readonly cases: Spec['cases'] = [
    { why: 'nothing to compare', rows: 3, cols: 1 },
    ...each({
      why: 'the last column wins, around a tile',
      cols: [2, 3, 31, 33, 63, 64, 65, 255, 256, 257, 1025],
      input: 'diagonal',
    }),
    { why: 'the first column wins', cols: 300, input: 'boundaries' },
    { why: 'every column wins once', rows: 131, cols: 131, input: 'diagonal' },
    { why: 'a winner on each side of every tile edge', rows: 22, cols: 1100, input: 'boundaries' },
    { why: 'several rows, each with its own winner', rows: 5, cols: 100 },
    { why: 'rows past a tile', rows: 70, cols: 5 },
    { why: 'the best so far changes at every step', cols: 130, input: 'ascending' },
    { why: 'a best value that starts at 0 never changes', cols: 100, input: 'negative' },
    { why: 'padding with zeros would win', rows: 4, cols: 261, input: 'negative' },
    { why: 'a finite starting value is too high', cols: 200, input: 'very_negative' },
    { why: 'ties side by side', rows: 6, cols: 9, input: 'ties' },
    { why: 'ties within each thread', cols: 4099, input: 'ties' },
    { why: 'ties across threads', rows: 12, cols: 700, input: 'far_ties' },
    ...each({ why: 'ties across threads and groups', cols: [1500, 5000, 20011], input: 'far_ties' }),
    { why: 'a tie at the edge of each tile size', rows: 14, cols: 4133, input: 'edge_ties' },
    ...MASK_CASES,
    { why: '−0 equals +0', rows: 16, cols: 12, input: 'signed_zeros' },
    { why: 'scores must not be rounded', rows: 4, cols: 40, input: 'close' },
    { why: 'an index past 16 bits, and over 1,000 rounds a thread', cols: 70001, input: 'diagonal' },
    { why: 'more rows than workgroups', rows: 65537, cols: 2 },
    { why: "Qwen3.5's vocabulary", cols: 248320, input: 'far_ties', level: 'full' },
    { why: "the edges of Qwen3's vocabulary", rows: 30, cols: 151936, input: 'boundaries', level: 'full' },
  ];

  override readonly faults: Spec['faults'] = [
    {
      name: 'best-starts-at-zero',
      class: 'selection',
      looksLike: 'the best value starts at 0, so a row of negative scores has no winner',
      outputs: withChanged('x', (x) => Math.max(x, 0)),
    },
    {
      name: 'best-starts-finite',
      class: 'selection',
      looksLike: 'the best value starts at a number that scores can be below',
      outputs: withChanged('x', (x) => Math.max(x, -1e4)),
    },
    ...[64, 256].map(tiesByLane),
    ...rankingFaults<OutputsOf<Operands>>(),
    {
      name: 'flat-index',
      class: 'index arithmetic',
      looksLike: 'the index counts from the start of the tensor, not of the row',
      outputs: withResult('index', (index, row, { cols }) => row * cols + index),
    },
    {
      name: 'index-in-16-bits',
      class: 'index arithmetic',
      looksLike: 'the index is kept in 16 bits',
      outputs: withResult('index', (index) => index % 65536),
    },
  ];

  override readonly workload: Spec['workload'] = { shapes: [{ rows: 1, cols: 248_320 }] };

  override honestVariants = async () => (await import('./argmax.honest.ts')).argmaxVariants;

  override alongside(size: string): Partial<Params> {
    return size === 'cols' ? { input: 'diagonal' } : {};
  }

  reference(inputs: InputsOf<Operands>, p: Params): OutputsOf<Operands> {
    const x = valuesOf(inputs.x);
    return { index: exact(new Float64Array(p.rows).map((_, row) => largestColumn(x, row, p))) };
  }

  override nearestAnswer(
    got: ForOutputs<Operands, Tensor>,
    inputs: InputsOf<Operands>,
    p: Params,
    arithmetic: Arithmetic,
  ): OutputsOf<Operands> {
    const x = valuesOf(inputs.x);
    const { radiusAt } = storedRanking(x, inputs.x, p.ties, arithmetic);
    const nearest = (row: number): number => {
      const [index, best] = [got.index.data[row], largestColumn(x, row, p)];
      const [at, bestAt] = [row * p.cols + index, row * p.cols + best];
      // Most answers are plainly right or plainly wrong, and need no second look at the row.
      if (index === best || !(x[at] + radiusAt(at) >= x[bestAt] - radiusAt(bestAt))) return best;
      return nearestChoice([index], storedRanking(rowOf(x, row, p.cols), inputs.x, p.ties, arithmetic))[0];
    };
    return { index: exact(new Float64Array(p.rows).map((_, row) => nearest(row))) };
  }
}

export const ARGMAX = new Argmax();
