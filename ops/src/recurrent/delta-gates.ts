import type {
  FormulaCase,
  FormulaFamily,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
  Stream,
} from '@opdiff/harness/spec';
import {
  CONVENTIONS,
  choice,
  constant,
  EXP_OVERFLOW,
  elements,
  FormulaSpec,
  size,
  uniform,
} from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { each } from '../each.ts';

export class DeltaGates extends FormulaSpec {
  readonly name = 'delta_gates';
  readonly params = {
    tokens: size('tokens', { default: 3, drawUpTo: 70, typical: [1] }),
    heads: size('value heads', { default: 5, drawUpTo: 70, typical: [16, 32] }),
    rate_form: choice('rate holds A_log, as in safetensors, or −exp(A_log), as in GGUF', ['log', 'negated']),
    act_type: CONVENTIONS.act_type,
    strided: CONVENTIONS.strided,
  };
  readonly inputs = {
    a: ['tokens', 'heads'],
    b: ['tokens', 'heads'],
    rate: { shape: ['heads'], type: 'f32' },
    dt_bias: { shape: ['heads'], type: 'f32' },
  } as const;
  override readonly outputTypes = { log_decay: 'f32', beta: 'f32' } as const;

  compute(
    { a, b, rate, dt_bias }: FormulaInputs<DeltaGates>,
    { rate_form }: FormulaParams<DeltaGates>,
  ): Record<'log_decay' | 'beta', FormulaTensor> {
    const negated = rate_form === 'log' ? rate.exp().neg() : rate;
    return { log_decay: negated.mul(a.add(dt_bias).softplus()), beta: b.sigmoid() };
  }

  override readonly derives = ['faults', 'variants'] as const;
  override readonly workload = { shapes: [{ tokens: PROMPT, heads: 16 }] };

  override readonly families: Record<string, FormulaFamily<DeltaGates>> = {
    uniform: family('gates in ±4', (i, stream) => stream.uniform(i, -4, 4)),
    wide: family('gates in ±30, around where softplus becomes the identity', (i, stream) => stream.uniform(i, -30, 30)),
    extremes: family('gates at which an exponential overflows f16 or f32', (i, stream) => stream.pick(i, EXTREMES)),
    held: {
      about: 'gates that no format rounds, a rate of −1 and no bias',
      draw: ({ rate_form }) => {
        const gates = elements((index) => HELD[index % HELD.length]);
        return { a: gates, b: gates, rate: constant(rate_form === 'log' ? 0 : -1), dt_bias: constant(0) };
      },
    },
  };

  override readonly cases: FormulaCase<DeltaGates>[] = [
    { why: 'one element', tokens: 1, heads: 1 },
    ...each({ why: "Qwen3.5's heads, decoding", tokens: 1, heads: [16, 32] }),
    ...each({ why: 'a head count that is no power of two', tokens: 15, heads: [6, 7] }),
    ...each({ why: 'around a tile', tokens: 2, heads: [63, 65, 257] }),
    { why: 'rates as GGUF stores them', rate_form: 'negated' },
    ...each({ why: 'a few percent show in 16 bits', rate_form: ['log', 'negated'], input: 'held' }),
    { why: 'softplus changes form', tokens: 40, input: 'wide' },
    { why: 'exponentials overflow', tokens: 12, input: 'extremes' },
    { why: 'exponentials overflow', tokens: 12, rate_form: 'negated', input: 'extremes' },
    { why: 'more tokens than workgroups', tokens: 65537, heads: 1 },
  ];

  override readonly faults: FormulaFault<DeltaGates>[] = [
    {
      name: 'rate-form-confused',
      class: 'formula',
      looksLike: 'rate is read in the other form: GGUF stores −exp(A_log), safetensors A_log',
      compute: (inputs, params) =>
        this.compute(inputs, { ...params, rate_form: params.rate_form === 'log' ? 'negated' : 'log' }),
    },
    {
      name: 'bias-ignored',
      class: 'param ignored',
      looksLike: 'dt_bias is left out',
      compute: (inputs, params) => this.compute({ ...inputs, dt_bias: inputs.dt_bias.mul(0) }, params),
    },
    {
      name: 'gates-swapped',
      class: 'wiring',
      looksLike: 'a and b are swapped',
      compute: (inputs, params) => this.compute({ ...inputs, a: inputs.b, b: inputs.a }, params),
    },
    {
      name: 'sigmoid-overflows',
      class: 'exponential overflow',
      looksLike: 'σ is eˣ / (1 + eˣ), which overflows',
      compute: ({ b }) => ({ beta: b.sigmoid().div(b.lt(EXP_OVERFLOW)).mul(b.lt(EXP_OVERFLOW)) }),
    },
  ];
}

const EXTREMES = [0, 11, -11, 44, -44, 91, -91, 1000, -1000];
/** At 16, σ is 1 and softplus the identity, so a wrong result shows. Far below zero, a wrong scale does. */
const HELD = [16, -8, 0, -4, 4];

/** The first gate is always moderate. Near zero, σ and softplus are known only to an absolute radius. */
function family(about: string, gateAt: (index: number, stream: Stream) => number): FormulaFamily<DeltaGates> {
  const gates = elements((index, stream) => (index === 0 ? stream.uniform(0, -4, 4) : gateAt(index, stream)));
  return {
    about,
    draw: ({ rate_form }) => ({
      a: gates,
      b: gates,
      rate: rate_form === 'log' ? uniform(-2, 2.75) : uniform(-16, -0.125),
      dt_bias: uniform(-2, 2),
    }),
  };
}

export const DELTA_GATES = new DeltaGates();
