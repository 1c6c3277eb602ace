import { elements, type FormulaFamily, isSwept, type Stream, UNUSED } from '@opdiff/harness/spec';
import type { MergeParams } from './merge.formula.ts';
import type { MergeAttention } from './merge.ts';

/** One part of one row. A row is a head of a token. */
interface Place {
  readonly part: number;
  readonly parts: number;
  readonly row: number;
  /** A draw of its own, in ±1. */
  readonly noise: number;
}

type ValueAt = (index: number, stream: Stream, place: Place) => number;

const TERMS_SWEPT = 8;
const random: ValueAt = (index, stream) => stream.uniform(index, -2, 2);
const powersOfTwo: ValueAt = (index, stream) => stream.pick(index, [-2, -1, 1, 2]);
const leads = ({ part, parts, row }: Place): boolean => isSwept(part, parts, row, 1);

/** The values of an empty part are poison. */
function byPart(about: string, lseAt: (place: Place) => number, valueAt = random): FormulaFamily<MergeAttention> {
  return {
    about,
    draw: ({ parts, tokens, heads, head_dim }: MergeParams, shared) => {
      const rows = tokens * heads;
      const placeOf = (index: number): Place => ({
        part: Math.floor(index / rows),
        parts,
        row: index % rows,
        noise: shared.uniform(index, -1, 1),
      });
      const part_y = elements((index, stream) => {
        const place = placeOf(Math.floor(index / head_dim));
        return lseAt(place) === -Infinity ? UNUSED : valueAt(index, stream, place);
      });
      return { part_y, part_lse: elements((index) => lseAt(placeOf(index))) };
    },
  };
}

/** Rows take turns: only the last part is there, any half is, none is, all but the last are. */
function isEmpty({ part, parts, row, noise }: Place): boolean {
  return [part < parts - 1, noise < 0, true, part === parts - 1][row % 4];
}

/** One part leads by more than any rounding, so a 16-bit kernel's result is sharp too. */
function farBelow(level: number): FormulaFamily<MergeAttention> {
  return byPart(
    `log-sum-exps of ${level}, and one of half that size in each row; every second other part is empty`,
    (place) => (leads(place) ? level / 2 : place.part % 2 === 0 ? -Infinity : level),
    powersOfTwo,
  );
}

export const MERGE_FAMILIES: Record<string, FormulaFamily<MergeAttention>> = {
  uniform: byPart('log-sum-exps in ±3, and values in ±2', ({ noise }) => 3 * noise),
  empty: byPart('some parts are empty: the first ones, the last, or all', (place) =>
    isEmpty(place) ? -Infinity : 3 * place.noise,
  ),
  spread: byPart('log-sum-exps in ±100, so most weights are zero', ({ noise }) => 100 * noise),
  high: byPart('log-sum-exps near 200, whose exponentials overflow', ({ noise }) => 200 + 3 * noise),
  low: byPart('log-sum-exps near −200, whose exponentials are zero', ({ noise }) => 3 * noise - 200),
  below_masks: farBelow(-(2 ** 15)),
  far_below: { ...farBelow(-(2 ** 40)), pastF16: true },
  lone: byPart('one part of each row has all the weight', (place) => (leads(place) ? 0 : -1024), powersOfTwo),
  exact_scores: byPart(
    'one log-sum-exp of each row is 0, and its values are zeros. The others are powers of two from −1 to −8',
    (place) => (leads(place) ? 0 : -(2 ** (place.row % 4))),
    (index, _, place) => (leads(place) ? 0 : 2 ** (index % 4)),
  ),
  sweep: byPart(
    `each row has ${TERMS_SWEPT} parts that count, and the rows together cover every part`,
    ({ part, parts, row }) => (isSwept(part, parts, row, TERMS_SWEPT) ? 0 : -1024),
    powersOfTwo,
  ),
};
