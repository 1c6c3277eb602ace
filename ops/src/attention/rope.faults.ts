import { differingParams } from '@opdiff/harness/plan/history';
import { arange, elementwise, type FormulaFault, type FormulaTensor, mapValues } from '@opdiff/harness/spec';
import { unwritten } from '../fault-tools.ts';
import type { Params, Rope } from './rope.ts';
import { AXIS_FAULTS, SCALING_FAULTS } from './rope-conventions.faults.ts';
import { isScaled, isYarn, yarnGain } from './rope-frequencies.ts';
import { anglesOf, mapPairs, replaced, rotate, turn } from './rope-turn.ts';

type RopeFault = FormulaFault<Rope>;
type Compute = Extract<RopeFault, { compute: unknown }>['compute'];
type Outputs = Extract<RopeFault, { outputs: unknown }>['outputs'];

function withPositions(change: (positions: FormulaTensor, tokens: number) => FormulaTensor): Compute {
  return (inputs, params) =>
    rotate(inputs.x, anglesOf({ ...inputs, positions: change(inputs.positions, params.tokens) }, params), params);
}

/** Frequencies computed in place of the table, from the theta and the width that `basisOf` gives. */
function withLadder(
  basisOf: (params: Params, previous?: Params) => readonly [theta: number, width: number] | undefined,
): Outputs {
  return ({ inputs, params, previous, reference }) => {
    const basis = basisOf(params, previous);
    if (basis === undefined) return undefined;
    const [theta, width] = basis;
    if (isScaled(params)) return width === params.rotary_dim ? reference({ params: { theta } }) : undefined;
    const inv_freq = mapValues(inputs.inv_freq, (_, pair) => theta ** ((-2 * pair) / width));
    return reference({ inputs: { inv_freq }, params: { frequencies: 'theta', theta } });
  };
}

export const ROPE_FAULTS: RopeFault[] = [
  {
    name: 'other-pairing',
    class: 'rope conventions',
    looksLike: 'half and interleaved pairs are mixed up',
    outputs: ({ params, reference }) =>
      reference({ params: { pairing: params.pairing === 'half' ? 'interleaved' : 'half' } }),
  },
  {
    name: 'placement-ignored',
    class: 'rope conventions',
    looksLike: 'the first elements of a head turn, whatever the placement',
    outputs: ({ reference }) => reference({ params: { placement: 'head' } }),
  },
  {
    name: 'inverse-ignored',
    class: 'param ignored',
    looksLike: 'inverse is ignored',
    outputs: ({ reference }) => reference({ params: { inverse: false } }),
  },
  {
    name: 'sine-negated',
    class: 'formula',
    looksLike: 'pairs turn the wrong way',
    outputs: ({ params, reference }) => reference({ params: { inverse: !params.inverse } }),
  },
  {
    name: 'pair-distance-from-head',
    class: 'rope conventions',
    looksLike: 'the elements of a pair are head_dim/2 apart instead of rotary_dim/2',
    compute(inputs, params) {
      if (params.pairing !== 'half' || params.placement !== 'head') return undefined;
      const distance = Math.floor(params.head_dim / 2);
      const pairs = [0, distance].map((start) => inputs.x.narrow(2, start, params.rotary_dim / 2));
      const [a, b] = turn(pairs, anglesOf(inputs, params), params);
      return replaced(replaced(inputs.x, 0, a), distance, b);
    },
  },
  {
    name: 'table-ignored',
    class: 'rope conventions',
    looksLike: 'frequencies are computed from theta, and inv_freq is ignored',
    outputs: withLadder(({ theta, rotary_dim }) => [theta, rotary_dim]),
  },
  {
    name: 'frequencies-from-head',
    class: 'rope conventions',
    looksLike: 'the exponent of theta is divided by head_dim instead of rotary_dim',
    outputs: withLadder(({ theta, head_dim }) => [theta, head_dim]),
  },
  {
    name: 'theta-fixed',
    class: 'param ignored',
    looksLike: 'frequencies are computed from a theta of 10,000, whatever is given',
    outputs: withLadder(({ rotary_dim }) => [10_000, rotary_dim]),
  },
  {
    name: 'theta-remembered',
    class: 'state between calls',
    looksLike: 'the frequencies of the call before are used again, as when one table serves all layers',
    outputs: withLadder((params, previous) =>
      previous && differingParams(params, previous).join() === 'theta'
        ? [previous.theta, params.rotary_dim]
        : undefined,
    ),
  },
  {
    name: 'gain-twice',
    class: 'rope conventions',
    looksLike: 'the gain is applied twice',
    outputs: ({ params, reference }) => reference({ params: { gain: params.gain ** 2 } }),
  },
  {
    name: 'gain-on-the-rest',
    class: 'rope conventions',
    looksLike: 'the gain also scales the elements that do not turn',
    compute(inputs, params) {
      const gain = params.gain * (isYarn(params) ? yarnGain(params) : 1);
      return rotate(inputs.x.mul(gain), anglesOf(inputs, params), { ...params, gain: 1, frequencies: 'table' });
    },
  },
  {
    name: 'rest-not-copied',
    class: 'tails',
    looksLike: 'the elements that do not turn are never written',
    outputs: unwritten('y', (index, { head_dim, rotary_dim, placement }) =>
      placement === 'head' ? index % head_dim >= rotary_dim : index % head_dim < head_dim - rotary_dim,
    ),
  },
  {
    name: 'position-is-token',
    class: 'rope conventions',
    looksLike: 'token t is taken to stand at position t',
    compute: withPositions((_, tokens) => arange(tokens)),
  },
  {
    name: 'positions-assumed-consecutive',
    class: 'rope conventions',
    looksLike: "positions are counted on from the first (if that is meant, accept position_order: ['consecutive'])",
    compute: withPositions((positions, tokens) => positions.narrow(-1, 0, 1).add(arange(tokens))),
  },
  {
    name: 'position-in-f16',
    class: 'precision',
    looksLike: 'the position is rounded to f16',
    compute: withPositions((positions) => elementwise('toF16', positions)),
  },
  {
    name: 'position-in-bf16',
    class: 'precision',
    looksLike: 'the position is rounded to bf16',
    compute: withPositions((positions) => elementwise('toBf16', positions)),
  },
  {
    name: 'position-in-16-bits',
    class: 'index arithmetic',
    looksLike: 'the position wraps at 65,536',
    compute: withPositions((positions) => positions.remainder(2 ** 16)),
  },
  {
    name: 'angle-in-f16',
    class: 'precision',
    looksLike: 'the angle is rounded to f16',
    compute: (inputs, params) => rotate(inputs.x, elementwise('toF16', anglesOf(inputs, params)), params),
  },
  {
    name: 'overwritten-before-read',
    class: 'strides',
    looksLike: "a pair's second element is computed from its first after that has turned",
    compute: (inputs, params) =>
      mapPairs(inputs.x, params, ([a, b]) => {
        const angles = anglesOf(inputs, params);
        const [first] = turn([a, b], angles, params);
        return [first, turn([first, b], angles, params)[1]];
      }),
  },
  ...SCALING_FAULTS,
  ...AXIS_FAULTS,
];
