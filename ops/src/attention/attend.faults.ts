/** The mistakes that the three attentions share. */
import {
  arange,
  EXP_OVERFLOW,
  type Fault,
  type FormulaTensor,
  roundTo,
  tabulate,
  tampered,
} from '@opdiff/harness/spec';
import { attendTile, type Method, scoresOf, type Tile, weightedValues, withSinks } from './attend.ts';
import { MAXIMUM_MISTAKES, runningMaxima, TILE } from './softmax.faults.ts';

export type AboutFault = Omit<Fault<unknown, unknown, unknown>, 'outputs'>;

/** A fault as another way to compute a tile. */
export interface TileMistake extends AboutFault {
  readonly method: Method;
}

/** A score whose weight is zero, but whose value is still read. */
export const WEIGHTLESS = -1e30;

export function changing(change: (tile: Tile) => Partial<Tile>): Method {
  return (tile) => attendTile({ ...tile, ...change(tile) });
}

/** Changes each query's scores, the last of which is its sink. */
function changingScores(change: (scores: Float64Array) => void): Method {
  return (tile) => {
    // A query that a mask leaves nothing is no business of these faults.
    const ifSeeing = (scores: Float64Array): unknown => scores.some((score) => score !== -Infinity) && change(scores);
    return weightedValues(tampered(withSinks(scoresOf(tile), tile), ifSeeing), tile);
  };
}

/** A query keeps only the first `kept` of the `count` keys that it sees. */
function keepingKeys(kept: (count: number) => number): Method {
  const hideRest = (row: Float64Array): void => {
    const seen = [...row.keys()].filter((key) => row[key] !== 0);
    row.fill(0, seen[kept(seen.length)] ?? row.length);
  };
  return changing(({ visible }) => ({ visible: tampered(visible, hideRest) }));
}

const wholeTiles = (count: number): number => Math.max(TILE, count - (count % TILE));

function sumInF16(y: Float64Array, scores: Float64Array, values: Float64Array): void {
  const largest = scores.reduce((a, b) => Math.max(a, b));
  if (largest === -Infinity) return;
  const weights = scores.map((score) => Math.exp(score - largest));
  const total = weights.reduce((a, b) => a + b);
  for (let i = 0; i < y.length; i++) {
    let sum = 0;
    for (let key = 0; key < values.length / y.length; key++) {
      sum = roundTo('f16', sum + weights[key] * values[key * y.length + i]);
    }
    y[i] = sum / total;
  }
}

export const ATTENTION_MISTAKES: readonly TileMistake[] = [
  ...MAXIMUM_MISTAKES.map(({ tamper, ...about }) => ({ ...about, method: changingScores(tamper) })),
  {
    name: 'no-rescale',
    class: 'softmax',
    looksLike: 'an online softmax does not rescale its sums when the maximum rises',
    method(tile) {
      const scores = withSinks(scoresOf(tile), tile);
      // Before the first key that is seen, there is nothing to take off.
      const findMaxima = (row: Float64Array, own: Float64Array): void =>
        row.set(runningMaxima(own).map((largest) => (largest > -Infinity ? largest : 0)));
      const maxima = tampered(
        tabulate(scores.shape, () => 0),
        findMaxima,
        scores,
      );
      return weightedValues(scores.sub(maxima), tile);
    },
  },
  {
    name: 'scores-capped',
    class: 'softmax',
    looksLike: 'the scores are soft-capped at 50',
    method: changing(({ softcap = 50 }) => ({ softcap })),
  },
  {
    name: 'scale-dropped',
    class: 'param ignored',
    looksLike: 'the scores are not scaled',
    method: changing(() => ({ scale: 1 })),
  },
  {
    name: 'key-tail-dropped',
    class: 'tails',
    looksLike: `the last partial tile of ${TILE} keys is left out`,
    method: keepingKeys(wholeTiles),
  },
  {
    name: 'head-tail-dropped',
    class: 'tails',
    looksLike: `q·k leaves out the last partial tile of ${TILE} elements`,
    method: changing(({ q }) => ({ q: q.where(arange(q.shape[3]).lt(wholeTiles(q.shape[3])), 0) })),
  },
  {
    name: 'loop-stops-at-1000',
    class: 'index arithmetic',
    looksLike: 'the loop over the keys stops after 1,000 rounds',
    method: keepingKeys(() => 1000),
  },
  {
    name: 'values-summed-in-f16',
    class: 'f16 overflow',
    looksLike: 'the weighted values are summed in f16',
    method(tile) {
      const { y, lse } = attendTile(tile);
      const values = tile.v_scale ? tile.values.mul(tile.v_scale) : tile.values;
      const ofQueries = values.unsqueeze(2).expand(...tile.q.shape.slice(0, 3), 1, 1);
      return { y: tampered(y, sumInF16, withSinks(scoresOf(tile), tile), ofQueries), lse };
    },
  },
];

/** A split kernel gives each workgroup this many keys. */
const SPLIT = 64;

export function changingSinks(change: (sinks: FormulaTensor, tile: Tile) => FormulaTensor): Method {
  return changing((tile) => ({ sinks: tile.sinks && change(tile.sinks, tile) }));
}

export const SINK_MISTAKES: readonly TileMistake[] = [
  {
    name: 'sink-dropped',
    class: 'sinks',
    looksLike: 'the sinks are left out',
    method: changingSinks(({ shape }) => tabulate(shape, () => WEIGHTLESS)),
  },
  {
    name: 'sink-not-in-maximum',
    class: 'sinks',
    looksLike: 'the sink is left out of the maximum, so its exponential overflows',
    method(tile) {
      if (tile.sinks === undefined) return attendTile(tile);
      const overflow = (scores: Float64Array): void => {
        const largest = scores.subarray(0, -1).reduce((a, b) => Math.max(a, b));
        if (scores[scores.length - 1] - largest > EXP_OVERFLOW) scores.fill(Number.NaN);
      };
      return changingScores(overflow)(tile);
    },
  },
  {
    name: 'sink-scaled',
    class: 'sinks',
    looksLike: 'the sink is multiplied by the scale, as the scores are',
    method: changingSinks((sinks, { scale }) => sinks.mul(scale)),
  },
  {
    name: 'sink-by-token',
    class: 'sinks',
    looksLike: 'the sinks are indexed by the query instead of the head',
    method: changingSinks((sinks, { first }) => {
      const [tokens, kv_heads, group] = sinks.shape;
      const heads = arange(tokens)
        .add(first)
        .remainder(kv_heads * group);
      return sinks.reshape(-1).indexSelect(0, heads.reshape(-1, 1, 1, 1).expand(...sinks.shape));
    }),
  },
  {
    name: 'sink-in-each-split',
    class: 'sinks',
    looksLike: `the sink is counted once for each split of ${SPLIT} keys`,
    method: changingSinks((sinks, { visible }) => {
      const addSplits = (sink: Float64Array, row: Float64Array): void => {
        sink[0] += Math.log(Math.ceil(row.reduce((a, b) => a + b) / SPLIT) || 1);
      };
      return tampered(sinks, addSplits, visible.expand(...sinks.shape));
    }),
  },
];
