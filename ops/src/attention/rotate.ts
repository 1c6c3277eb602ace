/** The steps of rope, apart, so that a known fault can change one. */
import { cat, elementwise, type FormulaInputs, type FormulaTensor, tabulate, U } from '@opdiff/harness/spec';
import type { Params, Rope } from './rope.ts';

/** The first and the second element of each pair: [tokens, heads, pairs]. */
type Pairs = readonly FormulaTensor[];

/**
 * Of theta^(−2i / rotary_dim) in f32, as exp(y·log theta). The exponent is off by 12u of itself (a quotient, a log of
 * 3 ulp and a product) and `exp2` by 6u of it and 6u more; a reciprocal adds 6u. A kernel that instead raises
 * theta^(−2 / rotary_dim) to the power i takes the log's 2⁻²¹ = 8u that many times.
 */
function frequencyError(pair: number, { theta, rotary_dim }: Params): number {
  return U * (12 + 18 * Math.abs((2 * pair * Math.log(theta)) / rotary_dim) + 8 * pair);
}

/** [tokens, 1, pairs] */
export function anglesOf({ positions, inv_freq }: FormulaInputs<Rope>, params: Params): FormulaTensor {
  const forwards = positions.reshape(-1, 1, 1).mul(inv_freq);
  const angles = params.inverse ? forwards.neg() : forwards;
  if (params.frequencies === 'table') return angles;
  const errors = tabulate(inv_freq.shape, (pair) => frequencyError(pair, params));
  return elementwise('within', angles, angles.abs().mul(errors));
}

export function turn([a, b]: Pairs, angles: FormulaTensor, gain: number): Pairs {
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
  return mapPairs(x, params, (pairs) => turn(pairs, angles, params.gain));
}
