/** The mistakes that come with attention's conventions. */
import type { FormulaTensor } from '@opdiff/harness/spec';
import { arange, roundUp, tampered } from '@opdiff/harness/spec';
import { changing, changingSinks, WEIGHTLESS } from './attend.faults.ts';
import { attendTile, capped, type Method, scoresOf, type Tile, withSinks } from './attend.ts';
import { SCALE_MISTAKES } from './cache.faults.ts';
import { CAP_MISTAKES, withCap } from './cap.faults.ts';
import type { Change, RuleMistake } from './causal.faults.ts';
import { spansOf } from './causal.ts';
import { MASK_MISTAKES } from './mask.faults.ts';
import { TILE } from './softmax.faults.ts';

const NOT_CAUSAL_MISTAKES: readonly RuleMistake[] = [
  {
    name: 'still-causal',
    class: 'window',
    looksLike: 'causal=false is ignored',
    change: (params) => (params.causal ? undefined : { span: spansOf({ ...params, causal: true }) }),
  },
  {
    name: 'later-tiles-skipped',
    class: 'window',
    looksLike: `with causal=false, the loop still ends with the query's own tile of ${TILE} keys`,
    change({ causal, cache_len }, { span }) {
      const lastOf = (token: number): number => Math.min(span(token).last, roundUp(cache_len + token + 1, TILE) - 1);
      return causal ? undefined : { span: (token) => ({ first: 0, last: lastOf(token) }) };
    },
  },
];

function ifWidthsDiffer(change: Change): Change {
  return (params, ...rest) => (params.value_dim === params.head_dim ? undefined : change(params, ...rest));
}

const VALUE_DIM_MISTAKES: readonly RuleMistake[] = [
  {
    name: 'scale-from-value-dim',
    class: 'param ignored',
    looksLike: 'the scale is 1/√value_dim',
    change: ifWidthsDiffer(({ value_dim }) => ({ scale: 1 / Math.sqrt(value_dim) })),
  },
  {
    name: 'values-at-key-stride',
    class: 'strides',
    looksLike: 'rows of values are taken to be head_dim apart, with zeros past the end of the cache',
    change: ifWidthsDiffer(({ head_dim, value_dim }, { cache_v }) => {
      const starts = arange(cache_v.reshape(-1, value_dim).shape[0]).mul(head_dim).unsqueeze(1);
      return {
        cache_v: cache_v
          .reshape(-1)
          .indexSelect(0, starts.add(arange(value_dim)))
          .reshape(cache_v.shape),
      };
    }),
  },
  {
    name: 'scores-over-value-dim',
    class: 'tails',
    looksLike: 'q·k stops after value_dim elements',
    change: ifWidthsDiffer(({ head_dim, value_dim }, { q }) => ({ q: q.where(arange(head_dim).lt(value_dim), 0) })),
  },
  {
    name: 'values-over-head-dim',
    class: 'tails',
    looksLike: 'only the first head_dim elements of the values are summed',
    change: ifWidthsDiffer(({ head_dim, value_dim }) => ({
      method: changing(({ values }) => ({ values: values.where(arange(value_dim).lt(head_dim), 0) })),
    })),
  },
];

function withLse(change: (lse: FormulaTensor, tile: Tile) => FormulaTensor): Change {
  const method: Method = (tile) => {
    const { y, lse } = attendTile(tile);
    return { y, lse: lse && change(lse, tile) };
  };
  return ({ has_lse }) => (has_lse ? { method } : undefined);
}

const largestScores = (tile: Tile): FormulaTensor => withSinks(scoresOf(tile), tile).amax(-1).maximum(WEIGHTLESS);

const LSE_MISTAKES: readonly RuleMistake[] = [
  {
    name: 'lse-in-base-2',
    class: 'formula',
    looksLike: 'lse is a logarithm to base 2',
    change: withLse((lse) => lse.mul(Math.LOG2E)),
  },
  {
    name: 'lse-without-maximum',
    class: 'formula',
    looksLike: 'the maximum is not added back to lse',
    change: withLse((lse, tile) => lse.sub(largestScores(tile))),
  },
  {
    name: 'lse-is-maximum',
    class: 'formula',
    looksLike: 'lse is the largest score alone',
    change: withLse((_, tile) => withSinks(scoresOf(tile), tile).amax(-1)),
  },
  {
    name: 'lse-of-nothing-is-zero',
    class: 'softmax',
    looksLike: 'a query that sees nothing has an lse of 0',
    change: withLse((lse) => tampered(lse, (row) => row.set(row.map((each) => (each === -Infinity ? 0 : each))))),
  },
];

export const OPTION_MISTAKES = [
  ...CAP_MISTAKES,
  ...MASK_MISTAKES,
  ...NOT_CAUSAL_MISTAKES,
  ...VALUE_DIM_MISTAKES,
  ...LSE_MISTAKES,
  ...SCALE_MISTAKES,
];

export const SINK_OPTION_MISTAKES: readonly RuleMistake[] = [
  {
    name: 'sink-capped',
    class: 'sinks',
    looksLike: 'the sink is capped, as the scores are',
    change: withCap((softcap) => ({ method: changingSinks((sinks) => capped(sinks, softcap)) })),
  },
  {
    name: 'lse-without-sink',
    class: 'sinks',
    looksLike: 'the sink is left out of lse',
    change: withLse((_, tile) => scoresOf(tile).logsumexp(-1)),
  },
];
