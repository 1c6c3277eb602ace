import type {
  Arithmetic,
  Bounded,
  Family,
  FaultOf,
  InputsOf,
  OperandTable,
  OutputsOf,
  ParamsOf,
} from '@opdiff/harness/spec';
import {
  bounded,
  CONVENTIONS,
  constant,
  elements,
  flag,
  isHeldBy,
  mapValues,
  OpSpec,
  real,
  size,
  uniform,
  valuesOf,
} from '@opdiff/harness/spec';
import { add, type BoundedNumber, multiply, operand, sigmoid } from '../bounded-number.ts';
import { each } from '../each.ts';
import { withResult } from '../fault-tools.ts';
import { type Normalization, sinkhorn, sinkhornSteps } from './sinkhorn.ts';

const MAX_STREAMS = 8;

const params = {
  tokens: size('tokens', { default: 3, drawUpTo: 9, typical: [1] }),
  streams: size(`residual streams, up to ${MAX_STREAMS}`, { default: 4, drawUpTo: MAX_STREAMS, typical: [4] }),
  iterations: size('rounds of Sinkhorn normalization', { default: 20, drawUpTo: 24, typical: [20] }),
  eps: real('added to pre, to the softmax and to each sum', { default: 1e-6, draws: [1e-3, 0.05], range: 'positive' }),
  pre_only: flag('only pre, as before the output head', false),
  act_type: CONVENTIONS.act_type,
  strided: CONVENTIONS.strided,
};
type Params = ParamsOf<typeof params>;

type Shape = Record<string, number>;
const isWhole = ({ pre_only }: Params): boolean => !pre_only;
const logitsOf = ({ streams, pre_only }: Params): number => (pre_only ? streams : streams * (2 + streams));
const perStream = ({ tokens, streams }: Params): Shape => ({ tokens, streams });

const operands = {
  mu: { access: 'read', type: 'act_type', shape: (p) => ({ tokens: p.tokens, logits: logitsOf(p) }), padded: true },
  base: { access: 'read', type: 'f32', shape: (p) => ({ logits: logitsOf(p) }) },
  scale: { access: 'read', type: 'f32', shape: ({ pre_only }) => ({ parts: pre_only ? 1 : 3 }) },
  pre: { access: 'write', type: 'f32', shape: perStream, padded: true },
  post: { access: 'write', type: 'f32', shape: perStream, present: isWhole, padded: true },
  mix: {
    access: 'write',
    type: 'f32',
    shape: ({ tokens, streams }) => ({ tokens, sources: streams, targets: streams }),
    present: isWhole,
    padded: true,
  },
} satisfies OperandTable<Params>;
type Operands = typeof operands;
type Spec = OpSpec<typeof params, Operands>;

function collect(count: number, valueAt: (index: number) => BoundedNumber): Bounded {
  const all = bounded(count);
  for (let i = 0; i < count; i++) ({ value: all.value[i], radius: all.radius[i] } = valueAt(i));
  return all;
}

function weightsOf(
  inputs: InputsOf<Operands>,
  p: Params,
  arithmetic: Arithmetic,
  steps: readonly Normalization[],
): OutputsOf<Operands> {
  const { tokens, streams: n } = p;
  const [mu, base, scale] = [inputs.mu, inputs.base, inputs.scale].map(valuesOf);
  const logit = (token: number, part: number, index: number): BoundedNumber => {
    const at = part * n + index;
    const given = mu[token * logitsOf(p) + at];
    const scaled = multiply(operand(scale[part], arithmetic), operand(given, arithmetic));
    const numbers = [scale[part], given, base[at], scaled.value, scaled.value + base[at]];
    // Where the declared format holds every one of them, nothing rounds.
    if (numbers.every((number) => isHeldBy(arithmetic.operands, number))) return { value: numbers[4], radius: 0 };
    return add(scaled, operand(base[at], arithmetic));
  };
  const gate = (part: number, i: number): BoundedNumber => sigmoid(logit(Math.floor(i / n), part, i % n), arithmetic);
  const pre = collect(tokens * n, (i) => add(gate(0, i), operand(p.eps, arithmetic)));
  if (p.pre_only) return { pre };
  const post = collect(tokens * n, (i) => multiply({ value: 2, radius: 0 }, gate(1, i)));
  const mix = bounded(tokens * n * n);
  for (let token = 0; token < tokens; token++) {
    const matrix = sinkhorn(
      collect(n * n, (i) => logit(token, 2, i)),
      steps,
      arithmetic,
    );
    mix.value.set(matrix.value, token * n * n);
    mix.radius.set(matrix.radius, token * n * n);
  }
  return { pre, post, mix };
}

function wrongSteps(
  name: string,
  looksLike: string,
  change: (steps: Normalization[]) => Normalization[],
): FaultOf<Params, Operands> {
  return {
    name,
    class: 'formula',
    looksLike,
    outputs: ({ inputs, params, arithmetic }) =>
      weightsOf(inputs, params, arithmetic, change(sinkhornSteps(params.iterations, params.eps))),
  };
}

/** The first logit is always moderate. Near zero, σ is known only to an absolute radius. */
function family(about: string, reach: number): Family<Params, Operands> {
  const mu = elements((index, stream) => stream.uniform(index, -1, 1) * (index === 0 ? 2 : reach));
  // The three scales lie in ranges of their own, so that none can stand in for another.
  const scale = elements((part, stream) => stream.uniform(part, 0.5, 0.75) + 0.375 * part);
  return { about, draw: () => ({ mu, base: uniform(-1, 1), scale }) };
}

/** Logits that no format rounds, with a scale of 1 and no base. */
function probe(
  about: string,
  logitAt: (token: number, row: number, column: number) => number,
): Family<Params, Operands> {
  return {
    about,
    draw(p) {
      const mu = elements((index) => {
        const at = index % logitsOf(p);
        return logitAt(Math.floor(index / logitsOf(p)), Math.floor(at / p.streams) - 2, at % p.streams);
      });
      return { mu, base: constant(0), scale: constant(1) };
    },
  };
}

export class HyperWeights extends OpSpec<typeof params, Operands> {
  readonly name = 'hyper_weights';
  readonly formula =
    'z = scale[part]·mu + base, in three parts; pre = σ(z₀) + eps; post = 2·σ(z₁); mix = the softmax of each row of z₂, ' +
    'plus eps, with its columns divided by their sum + eps, and then its rows and columns, iterations − 1 times';
  readonly bound = 'that of σ; for mix, every rounding times the sensitivity of the result to it';
  readonly params = params;
  readonly operands = operands;
  override readonly usesTrig = true;

  readonly families: Spec['families'] = {
    uniform: family('logits in about ±3', 2),
    sharp: family('logits in about ±12, where eps counts and the rounds converge slowly', 9),
    large: family('logits at which an exponential overflows', 200),
    held: probe(
      'logits of 0, where all weights of a sum are equal; of 16, where σ is 1; and of −8, where a wrong scale shows',
      (token, row, column) => [0, 16, -8][token % 3] * Number(row < 0 || row === column),
    ),
    triangular: probe('a triangular matrix, which no number of rounds balances', (_, row, column) =>
      row > column ? -64 : 0,
    ),
  };

  readonly cases: Spec['cases'] = [
    { why: 'DeepSeek-V4, decoding', tokens: 1 },
    ...each({ why: 'each size of matrix', streams: [1, 2, 3, 7, 8], iterations: 5 }),
    ...each({ why: 'each round still shows', iterations: [1, 2, 3] }),
    { why: 'the twentieth round still shows', tokens: 5, input: 'sharp' },
    { why: 'an eps that shows everywhere', eps: 0.05, iterations: 2 },
    { why: 'exponentials overflow', input: 'large' },
    ...each({ why: 'one round of exact logits', streams: [1, 2, 4, 8], iterations: 1, input: 'held' }),
    ...each({ why: 'unequal sums in the second round', streams: [4, 8], iterations: 2, input: 'triangular' }),
    { why: "DeepSeek-V4's rounds, of exact logits", input: 'held' },
    { why: 'the output head, with exact logits', pre_only: true, input: 'held' },
    { why: 'the output head', pre_only: true },
    { why: 'the output head, with an eps that shows', streams: 3, pre_only: true, eps: 0.05 },
    ...each({ why: 'tokens past a tile', tokens: [65, 257], streams: 2, iterations: 2 }),
    { why: 'more tokens than workgroups', tokens: 65537, streams: 1, pre_only: true, level: 'full' },
  ];

  override readonly faults: Spec['faults'] = [
    wrongSteps('one-round-too-many', 'rows and columns are normalized once too often', (steps) => {
      const [, columns] = steps;
      return [...steps, { ...columns, axis: 'rows' }, columns];
    }),
    wrongSteps('ends-on-rows', 'the last normalization of the columns is left out', (steps) => steps.slice(0, -1)),
    wrongSteps('axes-swapped', 'the softmax runs over columns, and the rounds end on rows', (steps) =>
      steps.map((step) => ({ ...step, axis: step.axis === 'rows' ? 'columns' : 'rows' })),
    ),
    wrongSteps('sums-without-eps', 'eps is not added to the sums', (steps) =>
      steps.map((step) => ({ ...step, eps: 0 })),
    ),
    {
      name: 'post-not-doubled',
      class: 'formula',
      looksLike: 'post is σ, not 2·σ',
      outputs: withResult('post', (post) => post / 2),
    },
    {
      name: 'pre-without-eps',
      class: 'param ignored',
      looksLike: 'eps is not added to pre',
      outputs: withResult('pre', (pre, _, { eps }) => pre - eps),
    },
    {
      name: 'one-scale-for-all',
      class: 'index arithmetic',
      looksLike: 'scale[0] is used for all three parts',
      outputs: ({ inputs: { scale }, reference }) =>
        reference({ inputs: { scale: mapValues(scale, () => scale.data[0]) } }),
    },
  ];

  override readonly workload: Spec['workload'] = { shapes: [{ tokens: 32, streams: 4, iterations: 20 }] };

  override honestVariants = async () => (await import('./hyper-weights.honest.ts')).hyperWeightsVariants;

  override problem({ streams }: Params): string | undefined {
    return streams > MAX_STREAMS ? `streams must be ${MAX_STREAMS} or fewer` : undefined;
  }

  override repair({ streams }: Params): Partial<Params> {
    return streams > MAX_STREAMS ? { streams: MAX_STREAMS } : {};
  }

  /** What is left above the diagonal falls as 1 / iterations, until it meets √eps. */
  override alongside(size: string): Partial<Params> {
    if (size === 'tokens') return { iterations: 1 };
    return size === 'iterations' ? { input: 'triangular', eps: 1e-12 } : {};
  }

  /** The radius takes a pass over every step for each element of mix. */
  override work({ tokens, streams, iterations, pre_only }: Params): number {
    return pre_only ? tokens * streams : 4 * tokens * iterations * streams ** 4;
  }

  reference(inputs: InputsOf<Operands>, p: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    return weightsOf(inputs, p, arithmetic, sinkhornSteps(p.iterations, p.eps));
  }
}

export const HYPER_WEIGHTS = new HyperWeights();
