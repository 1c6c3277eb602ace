import { CONVENTIONS } from '@opdiff/harness/conventions';
import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import { choice, convention, flag, type ParamsOf, real, size } from '@opdiff/harness/params';
import type { Arithmetic } from '@opdiff/harness/precision';
import { elements, uniform } from '@opdiff/harness/sources';
import { rotate, rotationOf } from './rotate.ts';

const params = {
  tokens: size('tokens', { default: 5, drawUpTo: 20, typical: [1] }),
  heads: size('heads', { default: 3, drawUpTo: 9, typical: [8, 16] }),
  head_dim: size('elements of a head', { default: 64, min: 2, drawUpTo: 136, typical: [64, 80, 96, 128, 256, 512] }),
  rotary_dim: size('elements of a head that turn', {
    default: ({ head_dim }) => head_dim - (head_dim % 2),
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
export type Params = ParamsOf<typeof params>;

const operands = {
  x: {
    access: 'read',
    type: 'act_type',
    shape: ({ tokens, heads, head_dim }) => ({ tokens, heads, head_dim }),
    padded: true,
  },
  positions: { access: 'read', type: 'i32', shape: ({ tokens }) => ({ tokens }) },
  inv_freq: { access: 'read', type: 'f32', shape: ({ rotary_dim }) => ({ pairs: rotary_dim / 2 }) },
  y: {
    access: 'write',
    type: 'act_type',
    shape: ({ tokens, heads, head_dim }) => ({ tokens, heads, head_dim }),
    padded: true,
  },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

export class Rope extends OpSpec<typeof params, Operands> {
  readonly name = 'rope';
  readonly formula =
    'pair i turns by φ = positions[t] · inv_freq[i], negated if inverse: (a, b) → gain · (a cos φ − b sin φ, a sin φ + b cos φ); the other elements are copied';
  readonly bound =
    'gain·(4u·|φ|·√(a² + b²) + 10u·(|a| + |b|)); on a GPU 6u·|φ|, and 2⁻¹⁰·(|a| + |b|) more for sin and cos; under frequencies=theta, also the error of a power in f32';
  readonly params = params;
  readonly operands = operands;
  override readonly usesTrig = true;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: {
      about: 'unit-scale noise',
      draw: ({ theta, rotary_dim }) => ({
        x: uniform(-1, 1),
        positions: elements((token) => 7 + token),
        inv_freq: elements((pair) => theta ** ((-2 * pair) / rotary_dim)),
      }),
    },
  };

  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];

  override problem({ head_dim, rotary_dim }: Params): string | undefined {
    if (rotary_dim % 2 !== 0) return `rotary_dim must be even, because elements turn in pairs, not ${rotary_dim}`;
    if (rotary_dim > head_dim) return `rotary_dim (${rotary_dim}) must not exceed head_dim (${head_dim})`;
    return undefined;
  }

  override repair({ head_dim, rotary_dim }: Params): Partial<Params> {
    const fitting = 2 * Math.floor(Math.min(rotary_dim, head_dim) / 2);
    return fitting === rotary_dim ? {} : { rotary_dim: fitting };
  }

  reference(inputs: InputsOf<Operands>, params: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    return { y: rotate(rotationOf(inputs, params), arithmetic) };
  }
}
