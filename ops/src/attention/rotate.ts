import type { Arithmetic, Bounded, InputsOf } from '@opdiff/harness/spec';
import {
  accumulatorError,
  angleRadius,
  operandRadius,
  operandRounding,
  sumsFlushBelow,
  TINY,
  trigRadius,
  U,
  valuesOf,
} from '@opdiff/harness/spec';
import type { Operands, Params } from './rope.ts';

/** One call of rope, in parts, so that a known fault can change one. */
export interface Rotation extends Pick<Params, 'tokens' | 'heads' | 'head_dim' | 'gain'> {
  readonly x: Float64Array;
  readonly pairs: number;
  /** Where in its head a pair lies. */
  elementsOf(pair: number): readonly [a: number, b: number];
  angleOf(token: number, pair: number): number;
  /** Relative. */
  frequencyError(pair: number): number;
}

/**
 * Of theta^(−2i / rotary_dim) in f32, as exp(y·log theta). The exponent is off by 12u of itself (a quotient, a log of
 * 3 ulp and a product) and `exp2` by 6u of it and 6u more; a reciprocal adds 6u. A kernel that instead raises
 * theta^(−2 / rotary_dim) to the power i takes the log's 2⁻²¹ = 8u that many times.
 */
function computedFrequencyError(frequency: number, pair: number): number {
  return U * (12 + 18 * Math.abs(Math.log(frequency)) + 8 * pair);
}

export function rotationOf(inputs: InputsOf<Operands>, params: Params): Rotation {
  const { head_dim, rotary_dim, pairing, placement, inverse, frequencies } = params;
  const positions = inputs.positions.data;
  const table = valuesOf(inputs.inv_freq);
  const pairs = rotary_dim / 2;
  const start = placement === 'head' ? 0 : head_dim - rotary_dim;
  return {
    ...params,
    x: valuesOf(inputs.x),
    pairs,
    elementsOf: (pair) =>
      pairing === 'half' ? [start + pair, start + pair + pairs] : [start + 2 * pair, start + 2 * pair + 1],
    angleOf: (token, pair) => (inverse ? -1 : 1) * positions[token] * table[pair],
    frequencyError: (pair) => (frequencies === 'theta' ? computedFrequencyError(table[pair], pair) : 0),
  };
}

/** Of either element of a turned pair, where the angle may be off by `turn`. */
function pairRadius(a: number, b: number, turn: number, gain: number, arithmetic: Arithmetic): number {
  const { relative, floor, flushBelow } = operandRounding(arithmetic);
  // The gain and its product round in f32, and two products and their sum in the accumulator.
  // A declared format rounds x, the sine and cosine, and their products. Angles are never rounded to it.
  const perElement = trigRadius(arithmetic) + 3 * U + 3 * accumulatorError(arithmetic) + 3 * relative;
  const size = Math.abs(a) + Math.abs(b);
  const underflow = 4 * (TINY + floor) + (arithmetic.accumulate === 'f16' ? 2 ** -23 : 0);
  // An f16 flush may take the sine or cosine (times size), a and b (times the gain), the two products and their sum.
  const flushed = Math.max(flushBelow, sumsFlushBelow(arithmetic)) * (Math.max(Math.abs(gain), 1) * (size + 2) + 3);
  return (
    Math.abs(gain) * (turn * Math.sqrt(a * a + b * b) + perElement * size) +
    underflow * (1 + Math.abs(gain) + size) +
    flushed
  );
}

export function rotate(rotation: Rotation, arithmetic: Arithmetic): Bounded {
  const { x, tokens, heads, head_dim, pairs, gain } = rotation;
  const y = { value: x.slice(), radius: x.map((copied) => operandRadius(copied, arithmetic)) };
  for (let pair = 0; pair < pairs; pair++) {
    const [first, second] = rotation.elementsOf(pair);
    const frequencyError = rotation.frequencyError(pair);
    for (let token = 0; token < tokens; token++) {
      const angle = rotation.angleOf(token, pair);
      const cos = gain * Math.cos(angle);
      const sin = gain * Math.sin(angle);
      const turn = angleRadius(angle, arithmetic) + frequencyError * Math.abs(angle);
      for (let head = 0; head < heads; head++) {
        const start = (token * heads + head) * head_dim;
        const a = x[start + first];
        const b = x[start + second];
        y.value[start + first] = a * cos - b * sin;
        y.value[start + second] = a * sin + b * cos;
        y.radius[start + first] = pairRadius(a, b, turn, gain, arithmetic);
        y.radius[start + second] = y.radius[start + first];
      }
    }
  }
  return y;
}
