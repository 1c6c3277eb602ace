import { differingParams } from '@opdiff/harness/plan/history';
import type {
  FormulaCase,
  FormulaFamily,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
  Source,
  Stream,
} from '@opdiff/harness/spec';
import {
  arange,
  CONVENTIONS,
  cat,
  choice,
  convention,
  elements,
  elementwise,
  FormulaSpec,
  flag,
  mapValues,
  outliers,
  real,
  size,
  tabulate,
  U,
  uniform,
} from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { unwritten } from '../fault-tools.ts';

export type Params = FormulaParams<Rope>;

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
function anglesOf({ positions, inv_freq }: FormulaInputs<Rope>, params: Params): FormulaTensor {
  const forwards = positions.reshape(-1, 1, 1).mul(inv_freq);
  const angles = params.inverse ? forwards.neg() : forwards;
  if (params.frequencies === 'table') return angles;
  const errors = tabulate(inv_freq.shape, (pair) => frequencyError(pair, params));
  return elementwise('within', angles, angles.abs().mul(errors));
}

function turn([a, b]: Pairs, angles: FormulaTensor, gain: number): Pairs {
  const [cos, sin] = [angles.cos().mul(gain), angles.sin().mul(gain)];
  return [a.mul(cos).sub(b.mul(sin)), a.mul(sin).add(b.mul(cos))];
}

/** The heads, with `part` in the place of their elements from `start` on. */
function replaced(x: FormulaTensor, start: number, part: FormulaTensor): FormulaTensor {
  const end = start + part.shape[2];
  const rest = x.shape[2] - end;
  return start + rest === 0 ? part : cat([x.narrow(2, 0, start), part, x.narrow(2, end, rest)], 2);
}

/** x, with its pairs changed. */
function mapPairs(x: FormulaTensor, params: Params, change: (pairs: Pairs) => Pairs): FormulaTensor {
  const { tokens, heads, head_dim, rotary_dim, pairing, placement } = params;
  const start = placement === 'head' ? 0 : head_dim - rotary_dim;
  // As [2, pairs] or [pairs, 2]. The 2 is at this axis.
  const [width, axis] = pairing === 'half' ? [rotary_dim / 2, 2] : [2, 3];
  const sides = x.narrow(2, start, rotary_dim).unfold(2, width, width).chunk(2, axis);
  const changed = change(sides.map((side) => side.squeeze(axis))).map((side) => side.unsqueeze(axis));
  return replaced(x, start, cat(changed, axis).reshape({ tokens, heads, head_dim: rotary_dim }));
}

function rotate(x: FormulaTensor, angles: FormulaTensor, params: Params): FormulaTensor {
  return mapPairs(x, params, (pairs) => turn(pairs, angles, params.gain));
}

const TAIL = { placement: 'tail', pairing: 'interleaved' } as const;

export class Rope extends FormulaSpec {
  readonly name = 'rope';
  readonly params = {
    tokens: size('tokens', { default: 5, drawUpTo: 20, typical: [1] }),
    heads: size('heads', { default: 3, drawUpTo: 9, typical: [8, 16] }),
    head_dim: size('elements of a head', {
      default: ({ rotary_dim = 0 }) => Math.max(64, rotary_dim),
      min: 2,
      drawUpTo: 136,
      typical: [64, 80, 96, 128, 256, 512],
    }),
    rotary_dim: size('elements of a head that turn', {
      default: ({ head_dim = 64 }) => head_dim - (head_dim % 2),
      min: 2,
      drawUpTo: 136,
      typical: [16, 64, 128],
    }),
    pairing: choice('pair i is (i, i + rotary_dim/2) or (2i, 2i + 1)', ['half', 'interleaved']),
    placement: choice('whether the first or the last elements of a head turn', ['head', 'tail']),
    inverse: flag('turn the other way', false),
    gain: real('multiplies the elements that turn', { default: 1, draws: [0.75, 1.2773] }),
    theta: real('the base of the frequencies', { default: 10000, draws: [100, 160000, 1e6, 1e7], range: 'positive' }),
    frequencies: convention('inv_freq is any table, or always theta^(−2i / rotary_dim)', ['table', 'theta']),
    position_order: convention('positions come in any order, or each follows the last', ['any', 'consecutive']),
    act_type: CONVENTIONS.act_type,
    in_place: CONVENTIONS.in_place,
    strided: CONVENTIONS.strided,
  };
  readonly inputs = {
    x: ['tokens', 'heads', 'head_dim'],
    positions: { shape: ['tokens'], type: 'i32' },
    inv_freq: { shape: ({ rotary_dim }: Params) => ({ pairs: rotary_dim / 2 }), type: 'f32' },
  } as const;

  compute(inputs: FormulaInputs<Rope>, params: Params): FormulaTensor {
    return rotate(inputs.x, anglesOf(inputs, params), params);
  }

  override readonly formula =
    'pair i turns by φ = positions[t] · inv_freq[i], negated if inverse: (a, b) → gain · (a cos φ − b sin φ, a sin φ + b cos φ); the other elements are copied';
  override readonly bound =
    'carried through the formula, with φ off by 6u·|φ| and never narrowed; on a GPU 8u·|φ|, and 2⁻¹¹ more for sin and cos; under frequencies=theta, also the error of a power in f32';
  override readonly derives = [];
  override readonly families: Record<string, FormulaFamily<Rope>> = ROPE_FAMILIES;

  override readonly cases: FormulaCase<Rope>[] = [
    ...each({
      why: 'the last 16 elements at position 37',
      ...TAIL,
      tokens: 1,
      rotary_dim: 16,
      inverse: [false, true],
      input: 'from_37',
    }),
    { why: 'one pair', tokens: 1, heads: 1, head_dim: 2 },
    { why: 'an odd number of pairs, and one element over', head_dim: 7 },
    { why: 'position 0 turns nothing', input: 'from_0' },
    ...each({ why: 'tokens past a tile', tokens: [2, 9, 65], head_dim: 6 }),
    ...each({ why: 'heads past a workgroup', tokens: 2, heads: [65, 129], head_dim: 4 }),
    ...each({ why: 'a real head size', tokens: 2, head_dim: [80, 128, 256, 512], theta: 1e6 }),
    { why: 'pairs just past a tile', tokens: 2, head_dim: 130 },
    { why: 'part of a head turns, as in Qwen3.5', tokens: 2, head_dim: 256, rotary_dim: 64, theta: 1e7 },
    {
      why: 'the end of a head turns, as in DeepSeek-V4',
      ...TAIL,
      tokens: 2,
      head_dim: 512,
      rotary_dim: 64,
      theta: 160_000,
    },
    { why: 'halves of the end of a head', head_dim: 40, rotary_dim: 12, placement: 'tail' },
    { why: 'neighbours at the start of a head', head_dim: 40, rotary_dim: 12, pairing: 'interleaved' },
    { why: 'neighbours in a whole head', pairing: 'interleaved' },
    { why: 'a gain, on the elements that turn alone', head_dim: 32, rotary_dim: 16, gain: 1.2773 },
    { why: 'a gain, turning back', ...TAIL, rotary_dim: 16, gain: 0.75, inverse: true },
    { why: 'a small theta', theta: 100 },
    { why: 'the table must be read', input: 'odd_table' },
    { why: 'large elements beside small ones', input: 'outliers' },
    { why: 'a cap must not be there', input: 'huge', level: 'narrow' },
    { why: 'positions that 16-bit floats cannot hold', input: 'mid_context' },
    { why: 'positions up to 131,072', theta: 1e6, input: 'long_context' },
    { why: 'positions up to 131,072, turning back', ...TAIL, rotary_dim: 16, inverse: true, input: 'long_context' },
    { why: 'the longest context of DeepSeek-V4', theta: 160_000, input: 'million' },
    { why: 'more than 65,535 tokens', tokens: 65_537, heads: 1, head_dim: 2, input: 'from_0' },
    { why: 'a prompt of Qwen3', level: 'full', tokens: 2049, heads: 16, head_dim: 128, theta: 1e6, input: 'from_0' },
    {
      why: 'a chunk of DeepSeek-V4',
      level: 'full',
      ...TAIL,
      tokens: 33,
      heads: 64,
      head_dim: 512,
      rotary_dim: 64,
      input: 'long_context',
    },
  ];

  override readonly faults: RopeFault[] = ROPE_FAULTS;
  override readonly workload = { shapes: [{ tokens: PROMPT, heads: 16, head_dim: 128 }] };

  override honestVariants = async () => (await import('./rope.honest.ts')).ropeVariants;

  override problem({ head_dim, rotary_dim }: Params): string | undefined {
    if (rotary_dim % 2 !== 0) return `rotary_dim must be even, because elements turn in pairs, not ${rotary_dim}`;
    if (rotary_dim > head_dim) return `rotary_dim (${rotary_dim}) must not exceed head_dim (${head_dim})`;
    return undefined;
  }

  override repair({ head_dim, rotary_dim }: Params): Partial<Params> {
    const fitting = 2 * Math.floor(Math.min(rotary_dim, head_dim) / 2);
    return fitting === rotary_dim ? {} : { rotary_dim: fitting };
  }
}

/** base^exponent, for an exponent in [0, 1), from square roots alone: unlike `Math.pow`, they round alike everywhere. */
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

export function ladder({ theta, rotary_dim }: Pick<Params, 'theta' | 'rotary_dim'>): Source {
  return elements((pair) => 1 / power(theta, (2 * pair) / rotary_dim));
}

function countingFrom(first: number): Source {
  return elements((token) => first + token);
}

function scattered({ position_order }: Params, stream: Stream): Source {
  if (position_order === 'consecutive') return countingFrom(stream.integer(0, 1, 40));
  return elements((token, own) => own.integer(token, 1, 60));
}

/** The marks in turn, each later round one lower; or consecutive positions that end at the highest mark. */
function marks(list: readonly number[]): (params: Params) => Source {
  return ({ position_order, tokens }) =>
    position_order === 'consecutive'
      ? countingFrom(Math.max(0, Math.max(...list) - tokens + 1))
      : elements((token) => Math.max(0, list[token % list.length] - Math.floor(token / list.length)));
}

function at(
  about: string,
  positions: (params: Params, stream: Stream) => Source,
  x = uniform(-1, 1),
): FormulaFamily<Rope> {
  return { about, draw: (params, stream) => ({ x, positions: positions(params, stream), inv_freq: ladder(params) }) };
}

const ROPE_FAMILIES: Record<string, FormulaFamily<Rope>> = {
  uniform: at('positions up to 60, in no order unless they must be consecutive', scattered),
  outliers: at('a few elements are 100 times the rest', scattered, outliers(100)),
  huge: { ...at('sizes up to 2²⁰', scattered, uniform(-(2 ** 20), 2 ** 20)), pastF16: true },
  from_0: at('positions 0, 1, 2 and so on', () => countingFrom(0)),
  from_37: at('positions 37, 38, 39 and so on', () => countingFrom(37)),
  mid_context: at('positions that bf16 and f16 cannot hold: 257, 2,049 and 4,173', marks([4173, 257, 2049])),
  long_context: at('positions up to 131,072', marks([131_071, 131_072, 65_537, 100_003])),
  million: {
    ...at('positions up to 1,048,575', marks([1_048_575, 262_143, 777_777])),
    // f32 loses most of the angle of the fastest pair here, so slower pairs must carry the case.
    suits: ({ rotary_dim, theta }) => rotary_dim >= 8 && theta >= 100,
  },
  odd_table: {
    about: 'frequencies that follow no theta',
    suits: ({ frequencies }) => frequencies === 'table',
    draw: (params, stream) => ({
      x: uniform(-1, 1),
      positions: scattered(params, stream),
      inv_freq: uniform(0.001, 1.5),
    }),
  },
};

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
    const inv_freq = mapValues(inputs.inv_freq, (_, pair) => theta ** ((-2 * pair) / width));
    return reference({ inputs: { inv_freq }, params: { frequencies: 'theta', theta } });
  };
}

const ROPE_FAULTS: RopeFault[] = [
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
      const [a, b] = turn(pairs, anglesOf(inputs, params), params.gain);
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
    compute: (inputs, params) => rotate(inputs.x.mul(params.gain), anglesOf(inputs, params), { ...params, gain: 1 }),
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
    compute: withPositions((positions, tokens) => positions.narrow(0, 0, 1).add(arange(tokens))),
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
        const [first] = turn([a, b], angles, params.gain);
        return [first, turn([first, b], angles, params.gain)[1]];
      }),
  },
];

export const ROPE = new Rope();
