import type {
  Arithmetic,
  EdgeCase,
  Family,
  FaultOf,
  InputsOf,
  OperandTable,
  OutputsOf,
  ParamsOf,
  Workload,
} from '@opdiff/harness/spec';
import {
  bounded,
  CONVENTIONS,
  dotInto,
  mapValues,
  OpSpec,
  outliers,
  size,
  uniform,
  valuesOf,
} from '@opdiff/harness/spec';
import { gathered, swappedAxes } from '../fault-tools.ts';
import { SHORT_SUM_BOUND, TOKENS } from './matrix.ts';
import { SMALL_INTEGERS } from './matrix-families.ts';

const params = {
  tokens: TOKENS,
  streams: size('residual streams', { default: 4, drawUpTo: 8, typical: [4] }),
  cols: size('elements of each stream', { default: 65, drawUpTo: 1100, typical: [4096] }),
  act_type: CONVENTIONS.act_type,
};
export type Params = ParamsOf<typeof params>;

const operands = {
  x: { access: 'read', type: 'act_type', shape: ({ tokens, streams, cols }) => ({ tokens, streams, cols }) },
  branch: { access: 'read', type: 'act_type', shape: ({ tokens, cols }) => ({ tokens, cols }) },
  post: { access: 'read', type: 'f32', shape: ({ tokens, streams }) => ({ tokens, streams }) },
  mix: { access: 'read', type: 'f32', shape: ({ tokens, streams }) => ({ tokens, from: streams, to: streams }) },
  y: { access: 'write', type: 'act_type', shape: ({ tokens, streams, cols }) => ({ tokens, streams, cols }) },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

export class HyperMix extends OpSpec<typeof params, Operands> {
  readonly name = 'hyper_mix';
  readonly formula = 'y[t, j] = post[t, j] · branch[t] + Σ_i mix[t, i, j] · x[t, i]';
  readonly bound = SHORT_SUM_BOUND;
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: {
      about: 'values in ±1 under positive weights',
      draw: () => ({ x: uniform(-1, 1), branch: uniform(-1, 1), post: uniform(0, 2), mix: uniform(0, 1) }),
    },
    integers: {
      about: 'small integers: every summation order is exact',
      draw: () => ({ x: SMALL_INTEGERS, branch: SMALL_INTEGERS, post: SMALL_INTEGERS, mix: SMALL_INTEGERS }),
    },
    outliers: {
      about: 'a few large values in the streams',
      draw: () => ({ x: outliers(800), branch: uniform(-1, 1), post: uniform(0, 2), mix: uniform(0, 1) }),
    },
  };

  readonly cases: EdgeCase<Params>[] = [
    { why: 'one element', tokens: 1, streams: 1, cols: 1 },
    ...[3, 63, 64, 257].map((cols) => ({ why: 'around a tile', cols })),
    ...[1, 2, 3, 5, 8].map((streams) => ({ why: 'not the usual four streams', streams, cols: 7, input: 'integers' })),
    { why: 'equal sizes hide swapped axes from the shapes', tokens: 4, streams: 4, cols: 4 },
    { why: "one token at a model's width", tokens: 1, streams: 4, cols: 4096, input: 'outliers' },
    { why: 'a row past 8,192 texels', tokens: 1, streams: 2, cols: 8193 },
    { why: 'more tokens than one dispatch has workgroups', tokens: 65_537, streams: 1, cols: 1 },
    { why: "a prompt at a model's width", tokens: 64, streams: 4, cols: 4096, level: 'full' },
  ];

  override readonly faults: FaultOf<Params, Operands>[] = [
    {
      name: 'mix-transposed',
      class: 'strides',
      looksLike: 'mix is read as [to, from]',
      outputs({ params: { streams }, inputs, reference }) {
        const area = streams * streams;
        const mix = gathered(inputs.mix, (i) => i - (i % area) + swappedAxes(i % area, streams, streams));
        return reference({ inputs: { mix } });
      },
    },
    {
      name: 'post-ignored',
      class: 'formula',
      looksLike: 'the branch is added to every stream without its weight',
      outputs: ({ inputs, reference }) => reference({ inputs: { post: mapValues(inputs.post, () => 1) } }),
    },
    {
      name: 'first-mix-for-all',
      class: 'strides',
      looksLike: "every token gets the first token's mix",
      outputs: ({ params: { streams }, inputs, reference }) =>
        reference({ inputs: { mix: gathered(inputs.mix, (i) => i % (streams * streams)) } }),
    },
  ];

  override readonly workload: Workload<Params> = {
    shapes: [{ tokens: 32, streams: 4, cols: 4096 }],
    flops: ({ tokens, streams, cols }) => 2 * tokens * streams * (streams + 1) * cols,
  };

  override honestVariants = async () => (await import('./short-sums.honest.ts')).hyperMixVariants;

  override work({ tokens, streams, cols }: Params): number {
    return tokens * streams * (streams + 1) * cols;
  }

  reference(inputs: InputsOf<Operands>, params: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    const { tokens, streams, cols } = params;
    const [x, branch, post, mix] = [inputs.x, inputs.branch, inputs.post, inputs.mix].map(valuesOf);
    const y = bounded(tokens * streams * cols);
    // The branch is one more term, after the streams.
    const factors = new Float64Array(streams + 1);
    const column = new Float64Array(streams + 1);
    for (let t = 0; t < tokens; t++) {
      for (let j = 0; j < streams; j++) {
        for (let i = 0; i < streams; i++) factors[i] = mix[(t * streams + i) * streams + j];
        factors[streams] = post[t * streams + j];
        for (let c = 0; c < cols; c++) {
          for (let i = 0; i < streams; i++) column[i] = x[(t * streams + i) * cols + c];
          column[streams] = branch[t * cols + c];
          dotInto(y, (t * streams + j) * cols + c, factors, column, arithmetic);
        }
      }
    }
    return { y };
  }
}

export const HYPER_MIX = new HyperMix();
