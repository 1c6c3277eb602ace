/** Rope's formula, in the parts that its known faults change. */
import { cat, elementwise, type FormulaInputs, type FormulaTensor, tabulate } from '@opdiff/harness/spec';
import type { Params, Rope } from './rope.ts';
import {
  baseFrequencyError,
  isScaled,
  isYarn,
  type Ramp,
  rampOf,
  scaledFrequency,
  scaledFrequencyError,
  YARN_GAIN_ERROR,
  yarnGain,
} from './rope-frequencies.ts';

/** The first and the second element of each pair: [tokens, heads, pairs]. */
type Pairs = readonly FormulaTensor[];

/** The row of `positions` that a pair turns by: 0 is time, 1 height and 2 width. */
export function axisOf(pair: number, { position_axes, rotary_dim, height_pairs, width_pairs }: Params): number {
  if (position_axes === 'interleaved') return pair < 3 * [0, height_pairs, width_pairs][pair % 3] ? pair % 3 : 0;
  const fromEnd = rotary_dim / 2 - pair;
  return fromEnd <= width_pairs ? 2 : Number(fromEnd <= width_pairs + height_pairs);
}

/** What a known fault may replace. */
export interface Parts {
  readonly ramp?: Ramp;
  readonly axisAt?: (pair: number) => number;
}

/** [tokens, 1, pairs]. Scaled frequencies come from the params, as the table has them only rounded. */
export function anglesOf(
  { positions, inv_freq }: FormulaInputs<Rope>,
  given: Params,
  parts: Parts = {},
): FormulaTensor {
  // The tracer checks each read of a param, which is slow for every pair of a long head.
  const params = { ...given };
  const { ramp = rampOf(params), axisAt = (pair) => axisOf(pair, params) } = parts;
  const byPair = (valueAt: (pair: number) => number): FormulaTensor => tabulate(inv_freq.shape, valueAt);
  const own =
    positions.shape.length === 1
      ? positions.reshape(-1, 1, 1)
      : positions.indexSelect(0, byPair(axisAt)).transpose(0, 1).unsqueeze(1);
  const forwards = own.mul(isScaled(params) ? byPair((pair) => scaledFrequency(pair, params, ramp)) : inv_freq);
  const angles = params.inverse ? forwards.neg() : forwards;
  if (params.frequencies === 'table') return angles;
  const errors = byPair((pair) =>
    isScaled(params) ? scaledFrequencyError(pair, params, ramp) : baseFrequencyError(pair, params),
  );
  return elementwise('within', angles, angles.abs().mul(errors));
}

function wholeGain(params: Params): FormulaTensor | number {
  if (!isYarn(params)) return params.gain;
  const gain = params.gain * yarnGain(params);
  return elementwise(
    'within',
    tabulate([1], () => gain),
    YARN_GAIN_ERROR * Math.abs(gain),
  );
}

export function turn([a, b]: Pairs, angles: FormulaTensor, params: Params): Pairs {
  const gain = wholeGain(params);
  const [cos, sin] = [angles.cos().mul(gain), angles.sin().mul(gain)];
  return [a.mul(cos).sub(b.mul(sin)), a.mul(sin).add(b.mul(cos))];
}

/** The heads, with `part` in the place of their elements from `start` on. */
export function replaced(x: FormulaTensor, start: number, part: FormulaTensor): FormulaTensor {
  const end = start + part.shape[2];
  const rest = x.shape[2] - end;
  return start + rest === 0 ? part : cat([x.narrow(2, 0, start), part, x.narrow(2, end, rest)], 2);
}

/** x, with its pairs changed. */
export function mapPairs(x: FormulaTensor, params: Params, change: (pairs: Pairs) => Pairs): FormulaTensor {
  const { tokens, heads, head_dim, rotary_dim, pairing, placement } = params;
  const start = placement === 'head' ? 0 : head_dim - rotary_dim;
  // As [2, pairs] or [pairs, 2]. The 2 is at this axis.
  const [width, axis] = pairing === 'half' ? [rotary_dim / 2, 2] : [2, 3];
  const sides = x.narrow(2, start, rotary_dim).unfold(2, width, width).chunk(2, axis);
  const changed = change(sides.map((side) => side.squeeze(axis))).map((side) => side.unsqueeze(axis));
  return replaced(x, start, cat(changed, axis).reshape({ tokens, heads, head_dim: rotary_dim }));
}

export function rotate(x: FormulaTensor, angles: FormulaTensor, params: Params): FormulaTensor {
  return mapPairs(x, params, (pairs) => turn(pairs, angles, params));
}
