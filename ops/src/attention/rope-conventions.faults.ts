/** The mistakes of scaled frequencies, and of positions with three axes. */
import { type FormulaFault, tabulate } from '@opdiff/harness/spec';
import type { Params, Rope } from './rope.ts';
import {
  baseFrequency,
  isScaled,
  isYarn,
  pairTurning,
  type Ramp,
  rampBetween,
  rampOf,
  yarnEnds,
  yarnGain,
} from './rope-frequencies.ts';
import { anglesOf, axisOf, rotate } from './rope-turn.ts';

type RopeFault = FormulaFault<Rope>;

function rampFault(
  name: string,
  looksLike: string,
  applies: (params: Params) => boolean,
  rampFor: (params: Params) => Ramp,
): RopeFault {
  return {
    name,
    class: 'rope conventions',
    looksLike,
    compute: (inputs, params) =>
      applies(params) ? rotate(inputs.x, anglesOf(inputs, params, { ramp: rampFor(params) }), params) : undefined,
  };
}

function yarnGainFault(name: string, looksLike: string, exponent: number): RopeFault {
  return {
    name,
    class: 'rope conventions',
    looksLike,
    outputs: ({ params, reference }) =>
      isYarn(params) ? reference({ params: { gain: params.gain * yarnGain(params) ** exponent } }) : undefined,
  };
}

const isRamped = (params: Params): boolean => isScaled(params) && params.frequencies !== 'linear';
const swapped = (params: Params): Params => ({ ...params, beta_fast: params.beta_slow, beta_slow: params.beta_fast });

export const SCALING_FAULTS: RopeFault[] = [
  rampFault('scaling-ignored', 'no frequency is divided by factor', isScaled, () => () => 0),
  rampFault('all-pairs-slowed', 'every frequency is divided by factor, as in linear scaling', isRamped, () => () => 1),
  rampFault('ramp-reversed', 'the fast pairs are divided by factor, and the slow ones stay', isRamped, (params) => {
    const ramp = rampOf(params);
    return (pair, lean) => 1 - ramp(pair, -lean);
  }),
  rampFault('blend-reversed', 'between the ends of the ramp, its two weights are swapped', isRamped, (params) => {
    const ramp = rampOf(params);
    return (pair, lean) => (ramp(pair, 0) % 1 === 0 ? ramp(pair, lean) : 1 - ramp(pair, -lean));
  }),
  rampFault('ramp-is-a-step', 'pairs on the ramp are not blended, but stay as they are', isRamped, (params) => {
    const ramp = rampOf(params);
    return (pair) => Math.floor(ramp(pair, 0));
  }),
  rampFault('betas-swapped', 'beta_fast and beta_slow are swapped, so the ramp runs backwards', isYarn, (params) => {
    const ramp = rampBetween((lean) => yarnEnds(swapped(params), lean).reverse());
    return (pair, lean) => 1 - ramp(pair, -lean);
  }),
  rampFault(
    'betas-swapped-to-a-step',
    'beta_fast and beta_slow are swapped, so the ramp has no width',
    isYarn,
    (params) => rampOf(swapped(params)),
  ),
  rampFault(
    'ramp-not-truncated',
    "the ends of YaRN's ramp lack their floor and ceiling (if that is meant, accept frequencies: ['yarn_untruncated'])",
    isYarn,
    (params) => rampOf({ ...params, frequencies: 'yarn_untruncated' }),
  ),
  rampFault('ramp-truncated', "the ends of YaRN's ramp are rounded to whole pairs even so", isYarn, (params) =>
    rampOf({ ...params, frequencies: 'yarn' }),
  ),
  rampFault('ramp-by-element', "YaRN's ramp is taken at 2i, not at the pair i", isYarn, (params) => {
    const ramp = rampOf(params);
    return (pair, lean) => ramp(2 * pair, lean);
  }),
  rampFault('ramp-from-head', "the ends of YaRN's ramp come from head_dim, not rotary_dim", isYarn, (params) =>
    rampOf({ ...params, rotary_dim: params.head_dim }),
  ),
  rampFault(
    'ramp-ends-at-last-pair',
    "YaRN's ramp ends at rotary_dim / 2 − 1 at most, not at rotary_dim − 1",
    isYarn,
    (params) => rampBetween((lean) => yarnEnds(params, lean).map((end) => Math.min(end, params.rotary_dim / 2 - 1))),
  ),
  rampFault('ramp-starts-below-zero', "the start of YaRN's ramp is not clamped to pair 0", isYarn, (params) =>
    rampBetween((lean) => {
      const [low, high] = yarnEnds(params, lean);
      const unclamped = pairTurning(params.beta_fast, params, lean);
      return [low > 0 ? low : params.frequencies === 'yarn' ? Math.floor(unclamped) : unclamped, high];
    }),
  ),
  yarnGainFault('yarn-gain-missing', "YaRN's gain, 1 + 0.1 · ln factor, is left out", -1),
  yarnGainFault('yarn-gain-twice', "YaRN's gain, 1 + 0.1 · ln factor, is applied twice", 1),
];

function axisFault(name: string, looksLike: string, axisAt: (pair: number, params: Params) => number): RopeFault {
  return {
    name,
    class: 'rope conventions',
    looksLike,
    compute: (inputs, params) =>
      params.position_axes === 'one'
        ? undefined
        : rotate(inputs.x, anglesOf(inputs, params, { axisAt: (pair) => axisAt(pair, params) }), params),
  };
}

const inSections = ({ position_axes }: Params): boolean => position_axes === 'sections';

/** The pair with which a pair's section starts. */
function sectionStart(pair: number, params: Params): number {
  const { rotary_dim, height_pairs, width_pairs } = params;
  return [0, rotary_dim / 2 - width_pairs - height_pairs, rotary_dim / 2 - width_pairs][axisOf(pair, params)];
}

export const AXIS_FAULTS: RopeFault[] = [
  axisFault('axes-ignored', 'every pair turns by the time', () => 0),
  axisFault('other-axis-order', 'sections and interleaved axes are mixed up', (pair, params) =>
    axisOf(pair, { ...params, position_axes: inSections(params) ? 'interleaved' : 'sections' }),
  ),
  axisFault(
    'height-and-width-swapped',
    'the height is taken for the width',
    (pair, params) => [0, 2, 1][axisOf(pair, params)],
  ),
  axisFault('sections-one-late', 'the first pair of a section still turns by the axis before', (pair, params) =>
    axisOf(inSections(params) ? Math.max(pair - 1, 0) : pair, params),
  ),
  axisFault('interleaving-without-end', 'the axes take turns up to the last pair', (pair, params) =>
    inSections(params) ? axisOf(pair, params) : pair % 3,
  ),
  {
    name: 'positions-token-major',
    class: 'strides',
    looksLike: 'positions is read as [tokens, 3]',
    compute(inputs, params) {
      if (params.position_axes === 'one') return undefined;
      const positions = inputs.positions.reshape(params.tokens, 3).transpose(0, 1);
      return rotate(inputs.x, anglesOf({ ...inputs, positions }, params), params);
    },
  },
  {
    name: 'frequencies-restart',
    class: 'rope conventions',
    looksLike: 'each section starts again from the first frequency, as in a vision tower',
    compute(inputs, params) {
      if (!inSections(params) || isScaled(params)) return undefined;
      const inv_freq = tabulate(inputs.inv_freq.shape, (pair) =>
        baseFrequency(pair - sectionStart(pair, params), params),
      );
      const computed = { ...params, frequencies: 'theta' } as const;
      return rotate(inputs.x, anglesOf({ ...inputs, inv_freq }, computed), params);
    },
  },
];
