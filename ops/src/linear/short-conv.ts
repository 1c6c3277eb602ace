import { dotInto } from '@opdiff/harness/bounds/dot';
import { CONVENTIONS } from '@opdiff/harness/conventions';
import { bounded, exact } from '@opdiff/harness/expected';
import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import { type ParamsOf, size } from '@opdiff/harness/params';
import type { Arithmetic } from '@opdiff/harness/precision';
import { uniform } from '@opdiff/harness/sources';
import { valuesOf } from '@opdiff/harness/tensor';
import { DOT_BOUND, rowOf, TOKENS } from './matrix.ts';

const params = {
  tokens: TOKENS,
  channels: size('channels, each with a filter of its own', { default: 65, drawUpTo: 1100, typical: [1024, 2048] }),
  width: size('taps of the filter', { default: 3, min: 2, drawUpTo: 8, typical: [3, 4] }),
  act_type: CONVENTIONS.act_type,
};
export type Params = ParamsOf<typeof params>;

const operands = {
  x: { access: 'read', type: 'act_type', shape: ({ tokens, channels }) => ({ tokens, channels }) },
  weight: { access: 'read', type: 'f32', shape: ({ channels, width }) => ({ channels, width }) },
  state: { access: 'update', type: 'act_type', shape: ({ width, channels }) => ({ past: width - 1, channels }) },
  y: { access: 'write', type: 'act_type', shape: ({ tokens, channels }) => ({ tokens, channels }) },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

export class ShortConv extends OpSpec<typeof params, Operands> {
  readonly name = 'short_conv';
  readonly formula =
    'with z = the rows of state, then of x: y[t, c] = Σ_k weight[c, k] · z[t + k, c]; state = the last width − 1 rows of z';
  readonly bound = `state is exact; y: ${DOT_BOUND}`;
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: {
      about: 'values in ±1',
      draw: () => ({ x: uniform(-1, 1), weight: uniform(-1, 1), state: uniform(-1, 1) }),
    },
  };

  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];

  override work({ tokens, channels, width }: Params): number {
    return tokens * channels * width;
  }

  reference(inputs: InputsOf<Operands>, params: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    const { tokens, channels, width } = params;
    const weight = valuesOf(inputs.weight);
    const z = new Float64Array((width - 1 + tokens) * channels);
    z.set(valuesOf(inputs.state));
    z.set(valuesOf(inputs.x), (width - 1) * channels);
    const y = bounded(tokens * channels);
    const recent = new Float64Array(width);
    for (let c = 0; c < channels; c++) {
      const taps = rowOf(weight, c, width);
      for (let t = 0; t < tokens; t++) {
        for (let k = 0; k < width; k++) recent[k] = z[(t + k) * channels + c];
        dotInto(y, t * channels + c, taps, recent, arithmetic);
      }
    }
    return { y, state: exact(z.slice(tokens * channels)) };
  }
}
