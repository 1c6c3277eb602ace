// The operator for each curve.
import type { Tensor } from 'onnxruntime-web';
import { type Call, operator } from './operator.ts';

const OPERATORS = {
  gelu_tanh: ['Gelu', { approximate: 'tanh' }],
  gelu_erf: ['Gelu', { approximate: 'none' }],
  // QuickGelu is x·σ(alpha·x), and is what the runtime fuses a SiLU into.
  silu: ['com.microsoft.QuickGelu', { alpha: 1 }],
  gelu_quick: ['com.microsoft.QuickGelu', { alpha: 1.702 }],
  relu: ['Relu', {}],
  elu: ['Elu', {}],
  sigmoid: ['Sigmoid', {}],
  tanh: ['Tanh', {}],
  softplus: ['Softplus', {}],
  exp: ['Exp', {}],
  hardsigmoid: ['HardSigmoid', { alpha: 1 / 6, beta: 0.5 }],
  hardswish: ['HardSwish', {}],
  neg: ['Neg', {}],
  abs: ['Abs', {}],
  sign: ['Sign', {}],
} satisfies Record<string, [string, Call['attributes']]>;

type Curve = keyof typeof OPERATORS | 'leaky_relu';

export const CURVES = [...Object.keys(OPERATORS), 'leaky_relu'] as Curve[];

export function applyCurve(x: Tensor, curve: Curve, slope: number): Promise<Tensor[]> {
  const [name, attributes] = curve === 'leaky_relu' ? ['LeakyRelu', { alpha: slope }] : OPERATORS[curve];
  return operator(name, { inputs: [x], attributes });
}
