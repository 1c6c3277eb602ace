import { f32, truncated } from '@opdiff/harness/simulate/arithmetic';
import { MACHINES, type Machine, on } from '@opdiff/harness/simulate/machines';
import { type VariantOf, valuesOf } from '@opdiff/harness/spec';
import type { Params, Rope } from './rope.ts';

type RopeVariant = VariantOf<Params, Rope['operands']>;

interface Way {
  /** Default: from the table. */
  frequency?(pair: number, params: Params, machine: Machine): number;
  /** Default: both correctly rounded. */
  cosineAndSine?(angle: number): readonly [number, number];
}

/** As a GPU does: the angle becomes turns by a truncated product, and the result is off by all that WGSL allows. */
function inTurns(angle: number): [number, number] {
  const turns = truncated(angle * f32(1 / (2 * Math.PI)));
  const reduced = 2 * Math.PI * (turns - Math.round(turns));
  return [Math.cos(reduced) - 2 ** -11, Math.sin(reduced) + 2 ** -11];
}

function variant(name: string, machine: Machine, { frequency, cosineAndSine }: Way = {}): RopeVariant {
  const { round, load, accumulate } = machine;
  return {
    ...on(name, machine),
    gpu: cosineAndSine !== undefined,
    accepts: frequency && { frequencies: ['theta'] },
    compute: ({ x, positions, inv_freq }, params) => {
      const { heads, head_dim, rotary_dim, gain } = params;
      const y = valuesOf(x).map(load);
      const [step, distance] = params.pairing === 'half' ? [1, rotary_dim / 2] : [2, 1];
      for (let pair = 0; pair < rotary_dim / 2; pair++) {
        const speed = (frequency?.(pair, params, machine) ?? inv_freq.data[pair]) * (params.inverse ? -1 : 1);
        const first = (params.placement === 'tail' ? head_dim - rotary_dim : 0) + pair * step;
        for (let row = 0, at = first; at < y.length; row++, at += head_dim) {
          const angle = round(positions.data[Math.floor(row / heads)] * speed);
          const pairOfFunctions = cosineAndSine?.(angle) ?? [Math.cos(angle), Math.sin(angle)];
          const [cos, sin] = pairOfFunctions.map((value) => load(round(value) * round(gain)));
          const [a, b] = [y[at], y[at + distance]];
          y[at] = accumulate(accumulate(a * cos) - accumulate(b * sin));
          y[at + distance] = accumulate(accumulate(a * sin) + accumulate(b * cos));
        }
      }
      return { y };
    },
  };
}

export const ropeVariants = [
  variant('table', MACHINES.plain),
  variant('angle-in-turns', MACHINES.looseHigh, { cosineAndSine: inTurns }),
  variant('power', MACHINES.float64, {
    frequency: (pair, { theta, rotary_dim }) => theta ** ((-2 * pair) / rotary_dim),
  }),
  variant('exp-of-log', MACHINES.looseHigh, {
    frequency: (pair, { theta, rotary_dim }, { exp, divide }) =>
      divide(1, exp(f32(divide(2 * pair, rotary_dim) * f32(Math.log(theta))))),
    cosineAndSine: inTurns,
  }),
  variant('repeated-ratio', MACHINES.plain, {
    frequency: (pair, { theta, rotary_dim }) => {
      const ratio = f32(theta ** f32(-2 / rotary_dim));
      return Array.from({ length: pair }).reduce((frequency: number) => f32(frequency * ratio), 1);
    },
  }),
  variant('table', MACHINES.bf16),
  variant('table', MACHINES.allF16),
];
