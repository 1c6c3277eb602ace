/** The frequencies that a kernel may compute for itself, and how far off it may have them in f32. */
import { elements, QUOTIENT_ERROR, type Source, U } from '@opdiff/harness/spec';
import type { Params } from './rope.ts';

export const YARNS = ['yarn', 'yarn_untruncated'] as const;
/** These slow some pairs down by `factor`. */
export const SCALINGS = ['linear', ...YARNS, 'llama3'] as const;

export const isYarn = ({ frequencies }: Params): boolean => YARNS.some((each) => each === frequencies);
export const isScaled = ({ frequencies }: Params): boolean => SCALINGS.some((each) => each === frequencies);

/**
 * base^exponent, for an exponent in [0, 1), from square roots alone: unlike `Math.pow`, they round alike
 * everywhere.
 */
function power(base: number, exponent: number): number {
  let result = 1;
  let root = base;
  for (let rest = exponent; rest > 0; rest %= 1) {
    root = Math.sqrt(root);
    rest *= 2;
    if (rest >= 1) result *= root;
  }
  return result;
}

/** Likewise: ln x = 2¹⁰ · 2·atanh((r − 1) / (r + 1)), where r is the 2¹⁰-th root of x. */
function logarithm(x: number): number {
  const root = power(x, 2 ** -10);
  const z = (root - 1) / (root + 1);
  return 2 ** 11 * z * (1 + z * z * (1 / 3 + z * z * (1 / 5 + (z * z) / 7)));
}

type Ladder = Pick<Params, 'theta' | 'rotary_dim'>;

export function baseFrequency(pair: number, { theta, rotary_dim }: Ladder): number {
  return 1 / power(theta, (2 * pair) / rotary_dim);
}

export function ladder(params: Ladder): Source {
  return elements((pair) => baseFrequency(pair, params));
}

/**
 * Of theta^(−2i / rotary_dim) in f32, as exp(y·log theta). The exponent is off by 12u of itself (a quotient, a log of
 * 3 ulp and a product) and `exp2` by 6u of it and 6u more; a reciprocal adds 6u. A kernel that instead raises
 * theta^(−2 / rotary_dim) to the power i takes the log's 2⁻²¹ = 8u that many times.
 */
export function baseFrequencyError(pair: number, { theta, rotary_dim }: Ladder): number {
  return U * (12 + 18 * Math.abs((2 * pair * Math.log(theta)) / rotary_dim) + 8 * pair);
}

/**
 * How much of a pair's frequency is divided by `factor`, from 0 to 1. A `lean` of 1 or −1 gives the most or the least
 * that a kernel may make of it.
 */
export type Ramp = (pair: number, lean: number) => number;

const clamped = (share: number): number => Math.min(Math.max(share, 0), 1);

/**
 * The pair, with a fraction, that makes this many turns in the original context. In f32 the first logarithm's argument
 * is off by 10u and each logarithm by 8u, and by 6u of itself; a product and a quotient add 8u.
 */
export function pairTurning(turns: number, { rotary_dim, theta, original_context }: Params, lean = 0): number {
  const perLog = rotary_dim / (2 * logarithm(theta));
  const pair = perLog * logarithm(original_context / (2 * Math.PI * turns));
  return pair + lean * U * (18 * perLog + Math.abs(pair) * (20 + 8 / logarithm(theta)));
}

/** Where YaRN's ramp starts and ends. Within rounding of a whole pair, the floor or the ceiling may go either way. */
export function yarnEnds(params: Params, lean = 0): [low: number, high: number] {
  const [fast, slow] = [params.beta_fast, params.beta_slow].map((turns) => pairTurning(turns, params, lean));
  const [low, high] = params.frequencies === 'yarn' ? [Math.floor(fast), Math.ceil(slow)] : [fast, slow];
  return [Math.max(low, 0), Math.min(high, params.rotary_dim - 1)];
}

/** Earlier ends give a higher ramp. */
export function rampBetween(endsOf: (lean: number) => readonly number[]): Ramp {
  const ends = [-1, 0, 1].map((lean) => endsOf(-lean));
  return (pair, lean) => {
    const [low, high] = ends[lean + 1];
    return clamped((pair - low) / Math.max(high - low, 0.001));
  };
}

/** The turns are the frequency times the context over 2π, by way of a wavelength: two quotients and two constants. */
function llamaRamp(params: Params): Ramp {
  const { original_context, low_freq_factor, high_freq_factor } = params;
  return (pair, lean) => {
    const error = baseFrequencyError(pair, params) + 2 * QUOTIENT_ERROR + 4 * U;
    const turns = ((original_context * baseFrequency(pair, params)) / (2 * Math.PI)) * (1 - lean * error);
    return clamped((high_freq_factor - turns) / (high_freq_factor - low_freq_factor));
  };
}

export function rampOf(params: Params): Ramp {
  if (isYarn(params)) return rampBetween((lean) => yarnEnds(params, lean));
  return params.frequencies === 'llama3' ? llamaRamp(params) : () => Number(params.frequencies === 'linear');
}

export function scaledFrequency(pair: number, params: Params, ramp: Ramp): number {
  const slowed = ramp(pair, 0);
  return baseFrequency(pair, params) * (1 - slowed + slowed / params.factor);
}

/**
 * Relative. The division by `factor` and the blend's products and sum are off by 12u of the result. The ramp's own
 * quotient is off by 10u of itself, and 1 − ramp, or a blend written as f + ramp · (f / factor − f), by 4u of f.
 */
export function scaledFrequencyError(pair: number, params: Params, ramp: Ramp): number {
  const [least, slowed, most] = [-1, 0, 1].map((lean) => ramp(pair, lean));
  const moved = Math.max(Math.abs(most - slowed), Math.abs(slowed - least)) + (most > 0 ? 10 * U * most + 4 * U : 0);
  return baseFrequencyError(pair, params) + 12 * U + moved / (1 - slowed + slowed / params.factor);
}

/** What `inv_freq` holds, unless it may be any table. */
export function frequencyTable(params: Params): Source {
  const ramp = rampOf(params);
  return isScaled(params) ? elements((pair) => scaledFrequency(pair, params, ramp)) : ladder(params);
}

/** YaRN's own, which multiplies the param `gain`. */
export function yarnGain({ factor }: Params): number {
  return 1 + 0.1 * Math.log(factor);
}

/** Relative: a tenth of the logarithm's error is below 6u of the gain, and three more steps round. */
export const YARN_GAIN_ERROR = 12 * U;

export function scalingProblem(params: Params): string | undefined {
  const { factor, theta, beta_fast, beta_slow, low_freq_factor, high_freq_factor } = params;
  if (factor < 1) return `factor is how many times longer the context becomes: it must be 1 or more, not ${factor}`;
  if (high_freq_factor <= low_freq_factor)
    return `high_freq_factor (${high_freq_factor}) must exceed low_freq_factor (${low_freq_factor})`;
  if (!isYarn(params)) return undefined;
  if (beta_fast <= beta_slow) return `beta_fast (${beta_fast}) must exceed beta_slow (${beta_slow})`;
  if (theta <= 1) return `YaRN needs frequencies that fall, so theta must exceed 1, not ${theta}`;
  const [low, high] = yarnEnds(params);
  return low > high
    ? "YaRN's ramp lies outside the head, where engines differ: change original_context or theta"
    : undefined;
}
