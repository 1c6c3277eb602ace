/** The inputs of filter_logits. Each row has a finite logit, and none has +∞. */
import { elements, type Family, isSwept, type Source, type Stream, uniform, writeValues } from '@opdiff/harness/spec';
import type { FilterOperands, FilterParams } from './filter-logits.ts';

type FilterFamily = Family<FilterParams, FilterOperands>;

export const LOGITS_SWEPT = 8;
/** Steps of 2⁻⁸ from 0 down to −1, which bf16 holds. */
const RUNGS = 256;

/** At any temperature that is drawn, a whole vocabulary of these weighs less than a rounding of the total. */
const faint = (index: number, stream: Stream): number => stream.uniform(index, -64, -48);

function family(about: string, x: (p: FilterParams) => Source): FilterFamily {
  return { about, draw: (p) => ({ x: x(p) }) };
}

/**
 * Each logit from its rank in its row. The best is last in the first row and first in the second; the rest lie
 * anywhere.
 */
function byRank(logitAt: (rank: number, row: number, stream: Stream) => number): Source {
  return (target, stream) => {
    const [rows, cols] = target.shape;
    const values = new Float64Array(cols);
    for (let row = 0; row < rows; row++) {
      const own = stream.fork(String(row));
      const places = own.fork('places').permutation(cols);
      const turn = row < 2 ? [cols - 1, 0][row] + cols - places[0] : 0;
      for (let rank = 0; rank < cols; rank++) values[(places[rank] + turn) % cols] = logitAt(rank, row, own);
      writeValues(target, row * cols, values);
    }
  };
}

/** The live logits of a row step down by 2⁻⁵ from its last. */
function swept({ cols }: FilterParams): Source {
  const period = Math.ceil(cols / LOGITS_SWEPT);
  return elements((i, stream) => {
    const column = i % cols;
    const isLive = isSwept(column, cols, Math.floor(i / cols), LOGITS_SWEPT);
    return isLive ? 0 - Math.floor((cols - 1 - column) / period) / 32 : faint(i, stream);
  });
}

/** From row to row, a mask leaves 3 logits, 1, 60 and half of all. */
function masking(mask: number): (p: FilterParams) => Source {
  return ({ cols }) =>
    byRank((rank, row, stream) => (rank < [3, 1, 60, cols / 2][row % 4] ? stream.uniform(rank, -9, -7) : mask));
}

export const filterFamilies: Record<string, FilterFamily> = {
  uniform: family('logits in ±4', () => uniform(-4, 4)),
  peaked: family("as a model's: a dozen likely tokens anywhere, above a bell of the others", () =>
    byRank((rank, _, stream) => (rank < 12 ? stream.uniform(4 * rank, 18, 20) : 2 * stream.bell(rank))),
  ),
  ladder: family(`${RUNGS} logits from 0 down in steps of 2⁻⁸, which no format rounds, and the rest far below`, () =>
    byRank((rank, _, stream) => (rank < RUNGS ? 0 - rank / RUNGS : faint(rank, stream))),
  ),
  sweep: family(`${LOGITS_SWEPT} logits of a row have weight, and the rows together cover every column`, swept),
  ties: family('nine values, each many times over', () => elements((i, stream) => stream.integer(i, -4, 4) / 2)),
  tied_leaders: family('the best logits come in equal pairs, and the rest differ', () =>
    byRank((rank) => (rank < 4 ? 4 - (rank >> 1) / 4 : 3 - Math.min(rank, 400) / 32)),
  ),
  flat: family('every logit is −0 or +0, which are equal', () => elements((i, stream) => stream.pick(i, [0, -0]))),
  large: family('logits whose exponentials overflow', () => uniform(140, 148)),
  negative: family('logits whose exponentials all underflow', () => uniform(-176, -168)),
  masked: family('−∞ but for some negative logits, which in some rows are fewer than top_k', masking(-Infinity)),
  finite_mask: { ...family('the same, masked with −10³⁰', masking(-1e30)), pastF16: true },
};
