import { differingParams } from '@opdiff/harness/plan/history';
import { type FaultOf, mapValues, roundTo, type Tensor, valuesOf } from '@opdiff/harness/spec';
import type { Operands, Params } from './rope.ts';
import { type Rotation, rotate, rotationOf } from './rotate.ts';

type RopeFault = FaultOf<Params, Operands>;

function withRotation(
  change: (rotation: Rotation, params: Params) => Partial<Rotation> | undefined,
): RopeFault['outputs'] {
  return ({ inputs, params, arithmetic }) => {
    const rotation = rotationOf(inputs, params);
    const changes = change(rotation, params);
    return changes && { y: rotate({ ...rotation, ...changes }, arithmetic) };
  };
}

function withPositions(change: (position: number, token: number, all: Tensor) => number): RopeFault['outputs'] {
  return ({ inputs: { positions }, reference }) =>
    reference({ inputs: { positions: mapValues(positions, (position, token) => change(position, token, positions)) } });
}

/** Frequencies computed in place of the table, from the theta and the width that `basisOf` gives. */
function withLadder(
  basisOf: (params: Params, previous?: Params) => readonly [theta: number, width: number] | undefined,
): RopeFault['outputs'] {
  return ({ inputs, params, previous, reference }) => {
    const basis = basisOf(params, previous);
    if (basis === undefined) return undefined;
    const [theta, width] = basis;
    const inv_freq = mapValues(inputs.inv_freq, (_, pair) => theta ** ((-2 * pair) / width));
    return reference({ inputs: { inv_freq }, params: { frequencies: 'theta' } });
  };
}

/** Changes the elements that do not turn. */
function withRest(change: (copied: number, dirt: number, params: Params) => number): RopeFault['outputs'] {
  return ({ params, reference, before }) => {
    const { head_dim, rotary_dim, placement } = params;
    const { y } = reference();
    const dirt = valuesOf(before('y'));
    for (let i = 0; i < y.value.length; i++) {
      const fromTurningEnd = placement === 'head' ? i % head_dim : head_dim - 1 - (i % head_dim);
      if (fromTurningEnd >= rotary_dim) y.value[i] = change(y.value[i], dirt[i], params);
    }
    return { y };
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
    outputs: withRotation(({ elementsOf }, { pairing, placement, head_dim }) => {
      if (pairing !== 'half' || placement !== 'head') return undefined;
      return { elementsOf: (pair) => [elementsOf(pair)[0], pair + Math.floor(head_dim / 2)] };
    }),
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
    outputs: withRest((copied, _, { gain }) => Math.fround(Math.fround(gain) * copied)),
  },
  {
    name: 'rest-not-copied',
    class: 'tails',
    looksLike: 'the elements that do not turn are never written',
    outputs: withRest((_, dirt) => dirt),
  },
  {
    name: 'position-is-token',
    class: 'rope conventions',
    looksLike: 'token t is taken to stand at position t',
    outputs: withPositions((_, token) => token),
  },
  {
    name: 'positions-assumed-consecutive',
    class: 'rope conventions',
    looksLike: "positions are counted on from the first (if that is meant, accept position_order: ['consecutive'])",
    outputs: withPositions((_, token, all) => all.data[0] + token),
  },
  {
    name: 'position-in-f16',
    class: 'precision',
    looksLike: 'the position is rounded to f16',
    outputs: withPositions((position) => roundTo('f16', position)),
  },
  {
    name: 'position-in-bf16',
    class: 'precision',
    looksLike: 'the position is rounded to bf16',
    outputs: withPositions((position) => roundTo('bf16', position)),
  },
  {
    name: 'position-in-16-bits',
    class: 'index arithmetic',
    looksLike: 'the position wraps at 65,536',
    outputs: withPositions((position) => position % 2 ** 16),
  },
  {
    name: 'angle-in-f16',
    class: 'precision',
    looksLike: 'the angle is rounded to f16',
    outputs: withRotation(({ angleOf }) => ({ angleOf: (token, pair) => roundTo('f16', angleOf(token, pair)) })),
  },
  {
    name: 'overwritten-before-read',
    class: 'strides',
    looksLike: "a pair's second element is computed from its first after that has turned",
    outputs: ({ inputs, params, reference }) => {
      const { pairs, elementsOf, x } = rotationOf(inputs, params);
      const firsts = new Set(Array.from({ length: pairs }, (_, pair) => elementsOf(pair)[0]));
      const turned = reference().y.value;
      const halfDone = mapValues(inputs.x, (_, i) => (firsts.has(i % params.head_dim) ? turned[i] : x[i]));
      const { value, radius } = reference({ inputs: { x: halfDone } }).y;
      // The second element inherits the error of the first.
      return {
        y: {
          value: value.map((second, i) => (firsts.has(i % params.head_dim) ? turned[i] : second)),
          radius: radius?.map((each) => 2 * each),
        },
      };
    },
  },
];
