/** The mistakes in a mask operand. */
import type { FormulaTensor } from '@opdiff/harness/spec';
import { arange, EXP_OVERFLOW, roundUp, tampered } from '@opdiff/harness/spec';
import { firstForAll } from '../fault-tools.ts';
import { capped, masked, scaledScores, scoresOf } from './attend.ts';
import { withCap } from './cap.faults.ts';
import { type Change, type RuleMistake, scoring } from './causal.faults.ts';
import { type CausalParams, spansOf } from './causal.ts';
import { TILE } from './softmax.faults.ts';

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

export const MASK_MISTAKES: readonly RuleMistake[] = [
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
