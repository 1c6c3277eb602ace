import type {
  FormulaCase,
  FormulaFamily,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
} from '@opdiff/harness/spec';
import { CONVENTIONS, FormulaSpec, real, uniform } from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { COUNT, COUNT_CASES, extremes } from './pointwise.ts';

export class ClampedSwiglu extends FormulaSpec {
  readonly name = 'clamped_swiglu';
  readonly params = {
    count: COUNT,
    limit: real('the largest gate, and the largest size of up', {
      default: 10,
      draws: [0.75, 3, 7],
      range: 'positive',
    }),
    act_type: CONVENTIONS.act_type,
  };
  readonly inputs = { gate: ['count'], up: ['count'] };

  compute({ gate, up }: FormulaInputs<ClampedSwiglu>, { limit }: FormulaParams<ClampedSwiglu>): FormulaTensor {
    return gate.minimum(limit).silu().mul(up.clamp(-limit, limit));
  }

  override readonly derives = ['probes', 'faults', 'variants'] as const;
  override readonly workload = { shapes: [{ count: PROMPT * 2048 }] };

  override readonly families: Record<string, FormulaFamily<ClampedSwiglu>> = {
    uniform: {
      about: 'a third of each operand is past the limit',
      draw: ({ limit }) => {
        // The product of two such operands still fits in f16.
        const reach = Math.min(1.5 * limit, 250);
        return { gate: uniform(-reach, reach), up: uniform(-reach, reach) };
      },
    },
    small: { about: 'operands in ±2', draw: () => ({ gate: uniform(-2, 2), up: uniform(-2, 2) }) },
    extremes: {
      about: 'gates at which an exponential overflows',
      draw: () => ({ gate: extremes, up: uniform(-20, 20) }),
    },
  };

  override readonly cases: FormulaCase<ClampedSwiglu>[] = [
    ...COUNT_CASES,
    { why: 'nothing reaches the limit', input: 'small' },
    { why: 'a low limit, below which silu is far from flat', limit: 0.75 },
    { why: 'the gate has no lower clamp', count: 64, input: 'extremes' },
    { why: 'a limit so high that exponentials overflow', count: 64, limit: 100, input: 'extremes' },
  ];

  override readonly faults: FormulaFault<ClampedSwiglu>[] = [
    {
      name: 'operands-swapped',
      class: 'formula',
      looksLike: 'silu is applied to up instead of gate',
      compute: ({ gate, up }, params) => this.compute({ gate: up, up: gate }, params),
    },
    {
      name: 'gate-clamped-below',
      class: 'formula',
      looksLike: 'the gate is clamped from below too',
      compute: ({ gate, up }, params) => this.compute({ gate: gate.maximum(-params.limit), up }, params),
    },
    {
      name: 'gate-not-clamped',
      class: 'param ignored',
      looksLike: 'the gate is not clamped',
      compute: ({ gate, up }, { limit }) => gate.silu().mul(up.clamp(-limit, limit)),
    },
    {
      name: 'up-clamped-above-only',
      class: 'formula',
      looksLike: 'up is not clamped from below',
      compute: ({ gate, up }, { limit }) => gate.minimum(limit).silu().mul(up.minimum(limit)),
    },
    {
      name: 'limit-ignored',
      class: 'param ignored',
      looksLike: 'nothing is clamped',
      compute: ({ gate, up }) => gate.silu().mul(up),
    },
  ];
}

export const CLAMPED_SWIGLU = new ClampedSwiglu();
