import type { FormulaCase, FormulaInputs, FormulaParams, FormulaTensor } from '@opdiff/harness/spec';
import { CONVENTIONS, choice, convention, FormulaSpec, flag, real, size } from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { ROPE_FAULTS } from './rope.faults.ts';
import { ROPE_FAMILIES } from './rope.inputs.ts';
import { anglesOf, rotate } from './rotate.ts';

export type Params = FormulaParams<Rope>;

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
  override readonly families = ROPE_FAMILIES;

  override readonly cases: FormulaCase<Rope>[] = [
    ...[false, true].map((inverse) => ({
      why: 'the last 16 elements at position 37',
      ...TAIL,
      tokens: 1,
      rotary_dim: 16,
      inverse,
      input: 'from_37',
    })),
    { why: 'one pair', tokens: 1, heads: 1, head_dim: 2 },
    { why: 'an odd number of pairs, and one element over', head_dim: 7 },
    { why: 'position 0 turns nothing', input: 'from_0' },
    ...[2, 9, 65].map((tokens) => ({ why: 'tokens past a tile', tokens, head_dim: 6 })),
    ...[65, 129].map((heads) => ({ why: 'heads past a workgroup', tokens: 2, heads, head_dim: 4 })),
    ...[80, 128, 256, 512].map((head_dim) => ({ why: 'a real head size', tokens: 2, head_dim, theta: 1e6 })),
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

  override readonly faults = ROPE_FAULTS;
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

export const ROPE = new Rope();
