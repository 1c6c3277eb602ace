// An op of your own: CLIP's cheap GELU. It gets cases, shrinking, diagnosis and reports like a built-in one.
import type { Arithmetic, FaultOf, InputsOf, OperandTable, OutputsOf, ParamsOf } from 'opdiff';
import { bounds, draw, OpSpec, param, valuesOf } from 'opdiff';

const params = {
  count: param.size('elements', { default: 257, drawUpTo: 4100 }),
  slope: param.real('scales the argument of σ', { default: 1.702, draws: [1, 4], range: 'positive' }),
};
type Params = ParamsOf<typeof params>;

const operands = {
  x: { access: 'read', type: 'f32', shape: ({ count }) => ({ count }) },
  y: { access: 'write', type: 'f32', shape: ({ count }) => ({ count }) },
} satisfies OperandTable<Params>;
type Operands = typeof operands;

export class QuickGelu extends OpSpec<typeof params, Operands> {
  readonly name = 'quick_gelu';
  readonly formula = 'y = x · σ(slope · x)';
  readonly bound = 'that of a product, a sigmoid and a second product';
  readonly params = params;
  readonly operands = operands;
  readonly families = { uniform: { about: 'values in ±6', draw: () => ({ x: draw.uniform(-6, 6) }) } };
  readonly cases = [1, 63, 64, 65].map((count) => ({ why: 'around a tile', count }));

  override readonly faults: FaultOf<Params, Operands>[] = [
    {
      name: 'sigmoid-negated',
      class: 'formula',
      looksLike: "the sigmoid's exponential lacks its minus sign",
      outputs: ({ reference, params: { slope } }) => reference({ params: { slope: -slope } }),
    },
  ];

  reference(inputs: InputsOf<Operands>, { slope }: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    const x = valuesOf(inputs.x);
    const share = x.map((each) => 1 / (1 + Math.exp(-slope * each)));
    const radius = x.map((each, i) => {
      const xRadius = bounds.operandRadius(each, arithmetic);
      const argumentRadius = bounds.productRadius(slope, bounds.u * Math.abs(slope), each, xRadius);
      const shareRadius = bounds.sigmoidRadius(slope * each, argumentRadius, arithmetic);
      return bounds.productRadius(each, xRadius, share[i], shareRadius);
    });
    return { y: { value: x.map((each, i) => each * share[i]), radius } };
  }
}
