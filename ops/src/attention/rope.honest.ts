import { f32, truncated } from '@opdiff/harness/simulate/arithmetic';
import { MACHINES, type Machine, on } from '@opdiff/harness/simulate/machines';
import { type VariantOf, valuesOf } from '@opdiff/harness/spec';
import type { Params, Rope } from './rope.ts';
import { isYarn, SCALINGS } from './rope-frequencies.ts';

type RopeVariant = VariantOf<Params, Rope['operands']>;

interface Way {
  /** Default: from the table. */
  frequency?(pair: number, params: Params, machine: Machine): number;
  /** The conventions for which it computes them. Default: `theta`. */
  readonly frequencies?: readonly Params['frequencies'][];
  /** Default: both correctly rounded. */
  cosineAndSine?(angle: number): readonly [number, number];
}

/** As a GPU does: the angle becomes turns by a truncated product, and the result is off by all that WGSL allows. */
function inTurns(angle: number): [number, number] {
  const turns = truncated(angle * f32(1 / (2 * Math.PI)));
  const reduced = 2 * Math.PI * (turns - Math.round(turns));
  return [Math.cos(reduced) - 2 ** -11, Math.sin(reduced) + 2 ** -11];
}

/** Each pair's row of the positions, filled in as transformers does. */
function axesOf({ position_axes, rotary_dim, height_pairs, width_pairs }: Params): Uint8Array {
  const axes = new Uint8Array(rotary_dim / 2);
  const timePairs = axes.length - height_pairs - width_pairs;
  if (position_axes === 'sections') axes.fill(1, timePairs).fill(2, timePairs + height_pairs);
  if (position_axes !== 'interleaved') return axes;
  for (let pair = 1; pair < 3 * height_pairs; pair += 3) axes[pair] = 1;
  for (let pair = 2; pair < 3 * width_pairs; pair += 3) axes[pair] = 2;
  return axes;
}

function byExpOfLog(pair: number, { theta, rotary_dim }: Params, { exp, divide }: Machine): number {
  return divide(1, exp(f32(divide(2 * pair, rotary_dim) * f32(Math.log(theta)))));
}

/** The share of a frequency that is slowed, with every step in f32. */
function rampInF32(pair: number, base: number, params: Params, { divide }: Machine): number {
  const { rotary_dim, theta, original_context, low_freq_factor, high_freq_factor } = params;
  const clamped = (share: number): number => Math.min(Math.max(share, 0), 1);
  if (params.frequencies === 'linear') return 1;
  if (params.frequencies === 'llama3') {
    const turns = divide(original_context, divide(f32(2 * Math.PI), base));
    return f32(1 - clamped(divide(f32(turns - low_freq_factor), f32(high_freq_factor - low_freq_factor))));
  }
  const [fast, slow] = [params.beta_fast, params.beta_slow].map((turns) => {
    const logarithm = f32(Math.log(divide(original_context, f32(turns * f32(2 * Math.PI)))));
    return divide(f32(rotary_dim * logarithm), 2 * f32(Math.log(theta)));
  });
  const truncates = params.frequencies === 'yarn';
  const low = Math.max(truncates ? Math.floor(fast) : fast, 0);
  const high = Math.min(truncates ? Math.ceil(slow) : slow, rotary_dim - 1);
  return clamped(divide(f32(pair - low), Math.max(f32(high - low), f32(0.001))));
}

function scaled(blend: (base: number, slowed: number, ramp: number) => number): Way {
  return {
    frequencies: SCALINGS,
    frequency: (pair, params, machine) => {
      const base = byExpOfLog(pair, params, machine);
      return blend(base, machine.divide(base, params.factor), rampInF32(pair, base, params, machine));
    },
  };
}

const BY_WEIGHTS = scaled((base, slowed, ramp) => f32(f32(base * f32(1 - ramp)) + f32(slowed * ramp)));
const BY_DIFFERENCE = scaled((base, slowed, ramp) => f32(base + f32(ramp * f32(slowed - base))));

function variant(
  name: string,
  machine: Machine,
  { frequency, frequencies = ['theta'], cosineAndSine }: Way = {},
): RopeVariant {
  const { round, load, accumulate } = machine;
  return {
    ...on(name, machine),
    gpu: cosineAndSine !== undefined,
    accepts: frequency && { frequencies },
    compute: ({ x, positions, inv_freq }, params) => {
      const { tokens, heads, head_dim, rotary_dim } = params;
      const gain = isYarn(params)
        ? round(params.gain) * round(1 + round(round(0.1) * round(Math.log(params.factor))))
        : params.gain;
      const axes = axesOf(params);
      const y = valuesOf(x).map(load);
      const [step, distance] = params.pairing === 'half' ? [1, rotary_dim / 2] : [2, 1];
      for (let pair = 0; pair < rotary_dim / 2; pair++) {
        const speed = (frequency?.(pair, params, machine) ?? inv_freq.data[pair]) * (params.inverse ? -1 : 1);
        const first = (params.placement === 'tail' ? head_dim - rotary_dim : 0) + pair * step;
        for (let row = 0, at = first; at < y.length; row++, at += head_dim) {
          const angle = round(positions.data[axes[pair] * tokens + Math.floor(row / heads)] * speed);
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
    frequency: byExpOfLog,
    cosineAndSine: inTurns,
  }),
  variant('repeated-ratio', MACHINES.plain, {
    frequency: (pair, { theta, rotary_dim }) => {
      const ratio = f32(theta ** f32(-2 / rotary_dim));
      return Array.from({ length: pair }).reduce((frequency: number) => f32(frequency * ratio), 1);
    },
  }),
  variant('blend-by-weights', MACHINES.looseHigh, BY_WEIGHTS),
  variant('blend-by-difference', MACHINES.looseLow, BY_DIFFERENCE),
  variant('blend-by-weights', MACHINES.bf16, BY_WEIGHTS),
  variant('table', MACHINES.bf16),
  variant('table', MACHINES.allF16),
];
