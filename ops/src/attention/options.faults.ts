/** The mistakes that come with a cap, a mask, values of their own width, a log-sum-exp and quantized caches. */
import type { Fault, FormulaTensor, Tensor } from '@opdiff/harness/spec';
import { arange, EXP_OVERFLOW, FORMATS, isQuant, roundUp, tampered } from '@opdiff/harness/spec';
import { firstForAll } from '../fault-tools.ts';
import { MISREADINGS } from '../linear/quant-faults.ts';
import { changing, changingSinks, WEIGHTLESS } from './attend.faults.ts';
import {
  attendTile,
  capped,
  type Method,
  masked,
  scaledScores,
  scoresOf,
  type Tile,
  weightedValues,
  withSinks,
} from './attend.ts';
import { maskingLater, type RuleMistake } from './causal.faults.ts';
import type { Causal } from './causal.formula.ts';
import { type CausalParams, lengthOf, spansOf } from './causal.ts';
import { TILE } from './softmax.faults.ts';

type Change = RuleMistake['change'];

function scoring(scoresIn: (tile: Tile) => FormulaTensor): Partial<Causal> {
  return { method: (tile) => weightedValues(withSinks(scoresIn(tile), tile), tile) };
}

function withCap(change: (softcap: number, ...rest: Parameters<Change>) => ReturnType<Change>): Change {
  return (params, ...rest) => (params.has_softcap ? change(params.softcap, params, ...rest) : undefined);
}

const CAP_MISTAKES: readonly RuleMistake[] = [
  {
    name: 'cap-ignored',
    class: 'param ignored',
    looksLike: 'the scores are not capped',
    change: withCap(() => ({ softcap: undefined })),
  },
  {
    name: 'cap-before-scale',
    class: 'formula',
    looksLike: 'q·k is capped first, and scaled afterwards',
    change: withCap((softcap, { scale }) => ({ softcap: softcap * scale })),
  },
  {
    name: 'cap-not-divided',
    class: 'formula',
    looksLike: 'a score s becomes softcap · tanh(s)',
    change: withCap((softcap, { scale }) => ({ scale: scale * softcap })),
  },
  {
    name: 'cap-not-multiplied',
    class: 'formula',
    looksLike: 'a score s becomes tanh(s / softcap)',
    change: withCap((softcap, { scale }) => ({ scale: scale / softcap, softcap: 1 })),
  },
  {
    name: 'cap-clamps',
    class: 'formula',
    looksLike: 'the scores are clamped to ±softcap',
    change: withCap((softcap) => scoring((tile) => masked(scaledScores(tile).clamp(-softcap, softcap), tile))),
  },
  {
    name: 'cap-overflows',
    class: 'exponential overflow',
    looksLike: "the cap's tanh is a quotient of exponentials, which overflow",
    change: withCap((softcap) => {
      const overflow = (scores: Float64Array, raw: Float64Array): unknown =>
        raw.some((score, key) => scores[key] > -Infinity && (2 * score) / softcap > EXP_OVERFLOW) &&
        scores.fill(Number.NaN);
      return scoring((tile) => tampered(scoresOf(tile), overflow, scaledScores(tile)));
    }),
  },
  {
    name: 'later-positions-capped',
    class: 'softmax',
    looksLike: 'later positions are hidden before the cap, which raises their −∞ to −softcap',
    change: withCap((softcap, params, rules) => maskingLater(params, rules, lengthOf(params), -softcap)),
  },
];

function ifMasked(change: Change): Change {
  return (params, ...rest) => (params.has_mask ? change(params, ...rest) : undefined);
}

function withMask(change: (mask: FormulaTensor, params: CausalParams) => FormulaTensor): Change {
  return (params, { mask }) => mask && { mask: change(mask, params) };
}

/** The scores become NaN in each row that `isFatal`, given its scores with the mask and without. */
function fatalRows(isFatal: (scores: Float64Array, unmasked: Float64Array) => boolean): Change {
  const spoil = (scores: Float64Array, unmasked: Float64Array): unknown =>
    isFatal(scores, unmasked) && scores.fill(Number.NaN);
  return ifMasked(() => scoring((tile) => tampered(scoresOf(tile), spoil, scoresOf({ ...tile, mask: undefined }))));
}

const firstSeen = (scores: Float64Array): number => scores.findIndex((score) => score > -Infinity);
const largestOf = (scores: Float64Array): number => scores.reduce((a, b) => Math.max(a, b));

function hideWithFirstRow(row: Float64Array, firstRow: Float64Array): void {
  for (let start = 0; start < row.length; start += TILE) {
    if (firstSeen(firstRow.subarray(start, start + TILE)) < 0) row.fill(-Infinity, start, start + TILE);
  }
}

const MASK_MISTAKES: readonly RuleMistake[] = [
  {
    name: 'mask-ignored',
    class: 'param ignored',
    looksLike: 'the mask is left out',
    change: ifMasked(() => ({ mask: undefined })),
  },
  {
    name: 'mask-row-zero',
    class: 'strides',
    looksLike: "every query reads the mask's first row",
    change: withMask(firstForAll),
  },
  {
    name: 'mask-row-within-tile',
    class: 'strides',
    looksLike: `the mask's row is a query's place in its tile of ${TILE}`,
    change: withMask((mask, { tokens }) => mask.indexSelect(0, arange(tokens).remainder(TILE))),
  },
  {
    name: 'mask-row-by-position',
    class: 'strides',
    looksLike: "query t reads the mask's row cache_len + t, and zeros past its end",
    change: withMask((mask, { tokens, cache_len }) => mask.indexSelect(0, arange(tokens).add(cache_len))),
  },
  {
    name: 'mask-rows-padded',
    class: 'strides',
    looksLike: `the mask's rows are taken to be padded to a multiple of ${TILE}`,
    change: withMask((mask) => {
      const [rows, length] = mask.shape;
      const starts = arange(rows).mul(roundUp(length, TILE)).unsqueeze(1);
      return mask.reshape(-1).indexSelect(0, starts.add(arange(length)));
    }),
  },
  {
    name: 'mask-from-first-query',
    class: 'strides',
    looksLike: "the mask's columns count from position cache_len, and earlier positions have none",
    change: withMask((mask, { cache_len }) => mask.indexSelect(1, arange(mask.shape[1]).sub(cache_len))),
  },
  {
    name: 'mask-scaled',
    class: 'formula',
    looksLike: 'the mask is multiplied by the scale, as q·k is',
    change: withMask((mask, { scale }) => mask.mul(scale)),
  },
  {
    name: 'mask-without-log2e',
    class: 'formula',
    looksLike: 'the scores are multiplied by log₂e for exp2, and the mask is not',
    change: withMask((mask) => mask.mul(Math.LN2)),
  },
  {
    name: 'mask-before-cap',
    class: 'formula',
    looksLike: 'the mask is added before the cap',
    change: withCap((softcap, { has_mask }) =>
      has_mask
        ? scoring((tile) => capped(masked(scaledScores(tile), tile), softcap).where(tile.visible, -Infinity))
        : undefined,
    ),
  },
  {
    name: 'biases-ignored',
    class: 'param ignored',
    looksLike: 'the mask only hides keys: its finite values are left out',
    change: withMask((mask) => mask.where(mask.eq(-Infinity), 0)),
  },
  {
    name: 'large-bias-hides',
    class: 'softmax',
    looksLike: 'a bias below −10,000 is taken for −∞',
    change: withMask((mask) => mask.where(mask.gt(-10_000), -Infinity)),
  },
  {
    name: 'mask-replaces-causal-rule',
    class: 'window',
    looksLike: 'with a mask, the causal rule and the window are left out',
    change: ifMasked((params) => ({ span: spansOf({ ...params, causal: false, window: 0 }) })),
  },
  {
    name: 'masked-row-mean',
    class: 'softmax',
    looksLike: '−∞ in the mask is made finite, so a query that sees nothing gives the mean of its values',
    change: ifMasked(() => {
      const level = (scores: Float64Array, unmasked: Float64Array): unknown =>
        firstSeen(scores) < 0 && scores.set(unmasked.map((score) => (score > -Infinity ? 0 : score)));
      return scoring((tile) => tampered(scoresOf(tile), level, scoresOf({ ...tile, mask: undefined })));
    }),
  },
  {
    name: 'masked-row-nan',
    class: 'softmax',
    looksLike: 'a query that sees nothing gives 0 / 0',
    change: (params, rules, inputs) =>
      rules.sinks ? undefined : fatalRows((scores) => firstSeen(scores) < 0)(params, rules, inputs),
  },
  {
    name: 'masked-tile-nan',
    class: 'softmax',
    looksLike: `a first tile of ${TILE} keys that the mask hides gives −∞ minus −∞`,
    change: fatalRows((scores, unmasked) => firstSeen(scores) - firstSeen(unmasked) >= TILE),
  },
  {
    name: 'maximum-before-mask',
    class: 'softmax',
    looksLike: 'the maximum is found before the mask is added',
    change: fatalRows(
      (scores, unmasked) => firstSeen(scores) >= 0 && Math.abs(largestOf(scores) - largestOf(unmasked)) > EXP_OVERFLOW,
    ),
  },
  {
    name: 'tile-skipped-by-first-row',
    class: 'softmax',
    looksLike: `a tile of ${TILE} keys that is hidden from the first query is skipped for all`,
    change: withMask((mask) => tampered(mask, hideWithFirstRow, firstForAll(mask))),
  },
];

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

function withScales(change: (k: FormulaTensor, v: FormulaTensor) => (FormulaTensor | undefined)[]): Change {
  return (_, rules) => {
    if (rules.k_scale === undefined || rules.v_scale === undefined) return undefined;
    const [k_scale, v_scale] = change(rules.k_scale, rules.v_scale);
    return { k_scale, v_scale };
  };
}

const SCALE_MISTAKES: readonly RuleMistake[] = [
  { name: 'k-scale-ignored', looksLike: 'k_scale is left out', change: withScales((_, v) => [undefined, v]) },
  { name: 'v-scale-ignored', looksLike: 'v_scale is left out', change: withScales((k) => [k, undefined]) },
  { name: 'k-scale-for-values', looksLike: 'the values take k_scale too', change: withScales((k) => [k, k]) },
  {
    name: 'cache-scales-swapped',
    looksLike: 'k_scale and v_scale change places',
    change: withScales((k, v) => [v, k]),
  },
  {
    name: 'cache-scales-inverted',
    looksLike: 'the codes are divided by their scales',
    change: withScales((k, v) => [k.reciprocal(), v.reciprocal()]),
  },
  {
    name: 'fp8-bias-one-high',
    looksLike: 'the codes are read with the exponent bias of the fnuz kinds, which halves them',
    change: withScales((k, v) => [k.mul(0.5), v.mul(0.5)]),
  },
].map((mistake) => ({ ...mistake, class: 'quant decoding' }));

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

type Caches = Readonly<Record<'cache_k' | 'cache_v', Tensor>>;

/** Those of a weight matrix that the blocks of a cache allow. A cache has no subnormal scales to flush. */
export const CACHE_MISREADINGS = MISREADINGS.filter(
  ({ name, applies }) =>
    !name.includes('subnormal') && (['q8_0', 'q4_0'] as const).some((type) => applies(FORMATS[type], type)),
).map(
  ({ name, looksLike, applies, misread }): Fault<CausalParams, Caches, never> => ({
    name,
    class: 'quant decoding',
    looksLike,
    outputs({ params: { cache_type }, inputs, reference }) {
      if (!isQuant(cache_type) || !applies(FORMATS[cache_type], cache_type)) return undefined;
      const [cache_k, cache_v] = [inputs.cache_k, inputs.cache_v].map((cache) => misread(cache, FORMATS[cache_type]));
      return reference({ inputs: { cache_k, cache_v } });
    },
  }),
);
