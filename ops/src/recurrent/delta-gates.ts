import type {
  Arithmetic,
  EdgeCase,
  Family,
  FaultOf,
  InputsOf,
  OperandTable,
  OutputsOf,
  ParamsOf,
  Stream,
  Workload,
} from '@opdiff/harness/spec';
import {
  bounded,
  CONVENTIONS,
  choice,
  elements,
  mapValues,
  OpSpec,
  size,
  uniform,
  valuesOf,
} from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { add, EXP_LIMIT, exp, multiply, operand, sigmoid, softplus } from '../estimate.ts';

const params = {
  tokens: size('tokens', { default: 3, drawUpTo: 70, typical: [1] }),
  heads: size('value heads', { default: 5, drawUpTo: 70, typical: [16, 32] }),
  rate_form: choice('rate holds A_log, as in safetensors, or −exp(A_log), as in GGUF', ['log', 'negated']),
  act_type: CONVENTIONS.act_type,
};
type Params = ParamsOf<typeof params>;

const perToken = ({ tokens, heads }: Params): Record<string, number> => ({ tokens, heads });

const operands = {
  a: { access: 'read', type: 'act_type', shape: perToken },
  b: { access: 'read', type: 'act_type', shape: perToken },
  rate: { access: 'read', type: 'f32', shape: ({ heads }) => ({ heads }) },
  dt_bias: { access: 'read', type: 'f32', shape: ({ heads }) => ({ heads }) },
  log_decay: { access: 'write', type: 'f32', shape: perToken },
  beta: { access: 'write', type: 'f32', shape: perToken },
} satisfies OperandTable<Params>;
type Operands = typeof operands;

export type { Operands as DeltaGatesOperands, Params as DeltaGatesParams };

const EXTREMES = [0, 11, -11, 44, -44, 91, -91, 1000, -1000];

/** The first gate is always moderate. Near zero, σ and softplus are known only to an absolute radius. */
function family(about: string, gateAt: (index: number, stream: Stream) => number): Family<Params, Operands> {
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

export class DeltaGates extends OpSpec<typeof params, Operands> {
  readonly name = 'delta_gates';
  readonly formula = 'log_decay = (log: −exp(rate); negated: rate) · softplus(a + dt_bias); beta = σ(b)';
  readonly bound = 'the radii of exp, softplus and σ, carried through the sum and the product';
  readonly params = params;
  readonly operands = operands;
  override readonly usesTrig = true;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: family('gates in ±4', (i, stream) => stream.uniform(i, -4, 4)),
    wide: family('gates in ±30, around where softplus becomes the identity', (i, stream) => stream.uniform(i, -30, 30)),
    extremes: family('gates at which an exponential overflows f16 or f32', (i, stream) => stream.pick(i, EXTREMES)),
  };

  readonly cases: EdgeCase<Params>[] = [
    { why: 'one element', tokens: 1, heads: 1 },
    ...[16, 32].map((heads) => ({ why: "Qwen3.5's heads, decoding", tokens: 1, heads })),
    ...[6, 7].map((heads) => ({ why: 'a head count that is no power of two', tokens: 15, heads })),
    ...[63, 65, 257].map((heads) => ({ why: 'around a tile', tokens: 2, heads })),
    { why: 'rates as GGUF stores them', rate_form: 'negated' },
    { why: 'softplus changes form', tokens: 40, input: 'wide' },
    { why: 'exponentials overflow', tokens: 12, input: 'extremes' },
    { why: 'exponentials overflow', tokens: 12, rate_form: 'negated', input: 'extremes' },
    { why: 'more tokens than workgroups', tokens: 65537, heads: 1 },
  ];

  override readonly faults: FaultOf<Params, Operands>[] = [
    {
      name: 'rate-form-confused',
      class: 'formula',
      looksLike: 'rate is read in the other form: GGUF stores −exp(A_log), safetensors A_log',
      outputs: ({ params, reference }) =>
        reference({ params: { rate_form: params.rate_form === 'log' ? 'negated' : 'log' } }),
    },
    {
      name: 'bias-ignored',
      class: 'param ignored',
      looksLike: 'dt_bias is left out',
      outputs: ({ inputs, reference }) => reference({ inputs: { dt_bias: mapValues(inputs.dt_bias, () => 0) } }),
    },
    {
      name: 'gates-swapped',
      class: 'wiring',
      looksLike: 'a and b are swapped',
      outputs: ({ inputs, reference }) => reference({ inputs: { a: inputs.b, b: inputs.a } }),
    },
    {
      name: 'softplus-overflows',
      class: 'exponential overflow',
      looksLike: 'softplus is ln(1 + eˣ) at any x, which overflows',
      outputs: ({ inputs, params: { heads }, reference }) => {
        const a = valuesOf(inputs.a);
        const outputs = reference();
        for (let i = 0; i < a.length; i++) {
          if (a[i] + inputs.dt_bias.data[i % heads] > EXP_LIMIT) outputs.log_decay.value[i] = -Infinity;
        }
        return outputs;
      },
    },
    {
      name: 'sigmoid-overflows',
      class: 'exponential overflow',
      looksLike: 'σ is eˣ / (1 + eˣ), which overflows',
      outputs: ({ inputs, reference }) => {
        const b = valuesOf(inputs.b);
        const outputs = reference();
        for (let i = 0; i < b.length; i++) if (b[i] > EXP_LIMIT) outputs.beta.value[i] = Number.NaN;
        return outputs;
      },
    },
  ];

  override readonly workload: Workload<Params> = { shapes: [{ tokens: PROMPT, heads: 16 }] };

  override honestVariants = async () => (await import('./delta-gates.honest.ts')).deltaGatesVariants;

  reference(
    inputs: InputsOf<Operands>,
    { tokens, heads, rate_form }: Params,
    arithmetic: Arithmetic,
  ): OutputsOf<Operands> {
    const [a, b, rates, biases] = [inputs.a, inputs.b, inputs.rate, inputs.dt_bias].map(valuesOf);
    const sign = rate_form === 'log' ? -1 : 1;
    const log_decay = bounded(tokens * heads);
    const beta = bounded(tokens * heads);
    for (let i = 0; i < tokens * heads; i++) {
      const rate = operand(rates[i % heads], arithmetic);
      const step = softplus(add(operand(a[i], arithmetic), operand(biases[i % heads], arithmetic)));
      const decay = multiply(rate_form === 'log' ? exp(rate) : rate, step);
      const gate = sigmoid(operand(b[i], arithmetic), arithmetic);
      log_decay.value[i] = sign * decay.value;
      log_decay.radius[i] = decay.radius;
      beta.value[i] = gate.value;
      beta.radius[i] = gate.radius;
    }
    return { log_decay, beta };
  }
}

export const DELTA_GATES = new DeltaGates();
