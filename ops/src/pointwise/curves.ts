/** The functions of one element that `activation` and `glu` apply. */
import type { FormulaTensor } from '@opdiff/harness/spec';

interface Curve {
  /** For the docs. */
  readonly formula: string;
  /** Only `leaky_relu` has a slope. */
  apply(x: FormulaTensor, slope: number): FormulaTensor;
}

export const QUICK_GELU_SLOPE = 1.702;

/** With the clamp first, the sum and the quotient may round on the flat parts too, as they do in relu6(x + 3) / 6. */
const hardsigmoid = (x: FormulaTensor): FormulaTensor => x.clamp(-3, 3).add(3).div(6);

export const CURVES = {
  gelu_tanh: { formula: '½·x·(1 + tanh(√(2/π)·(x + 0.044715·x³)))', apply: (x) => x.gelu('tanh') },
  gelu_erf: { formula: '½·x·(1 + erf(x/√2))', apply: (x) => x.gelu() },
  silu: { formula: 'x·σ(x)', apply: (x) => x.silu() },
  gelu_quick: { formula: 'x·σ(1.702·x)', apply: (x) => x.mul(x.mul(QUICK_GELU_SLOPE).sigmoid()) },
  relu: { formula: 'max(x, 0)', apply: (x) => x.relu() },
  relu_squared: { formula: 'max(x, 0)²', apply: (x) => x.relu().square() },
  leaky_relu: {
    formula: 'x if x > 0, or else slope·x',
    apply: (x, slope) => x.where(x.gt(0), x.minimum(0).mul(slope)),
  },
  elu: { formula: 'x if x > 0, or else eˣ − 1', apply: (x) => x.where(x.gt(0), x.minimum(0).exp().sub(1)) },
  sigmoid: { formula: 'σ(x) = 1 / (1 + e⁻ˣ)', apply: (x) => x.sigmoid() },
  tanh: { formula: 'tanh(x)', apply: (x) => x.tanh() },
  softplus: { formula: 'ln(1 + eˣ)', apply: (x) => x.softplus() },
  exp: { formula: 'eˣ, not judged where that is past the largest f32', apply: (x) => x.exp() },
  hardsigmoid: { formula: 'clamp((x + 3) / 6, 0, 1)', apply: hardsigmoid },
  hardswish: { formula: 'x·clamp((x + 3) / 6, 0, 1)', apply: (x) => x.mul(hardsigmoid(x)) },
  neg: { formula: '−x', apply: (x) => x.neg() },
  abs: { formula: '|x|', apply: (x) => x.abs() },
  sign: { formula: '1 if x > 0, −1 if x < 0, or else 0', apply: (x) => x.gt(0).sub(x.lt(0)) },
  step: { formula: '1 if x > 0, or else 0', apply: (x) => x.gt(0) },
} satisfies Record<string, Curve>;

export type CurveName = keyof typeof CURVES;

/** A line for each curve. */
export function describeCurves(names: readonly CurveName[]): string[] {
  return names.map((name) => `with curve=${name}: f(x) = ${CURVES[name].formula}`);
}
