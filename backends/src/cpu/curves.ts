/** The functions of `activation` and `glu`. Each has a loop of its own, since a float that a call returns is boxed. */
import type { OpParams } from '../op-types.ts';
import { sigmoid, silu, softplus } from './functions.ts';
import { f32 } from './vectors.ts';

/** `y` may be `x`. */
export type Curve = (x: Float32Array, y: Float32Array) => void;

/** ½·(1 + tanh z) is σ(2z), which cannot overflow. This is twice √(2/π). */
const TANH_SLOPE = f32(2 * Math.sqrt(2 / Math.PI));
const TANH_CUBIC = f32(0.044715);

/** Abramowitz and Stegun's formula 7.1.26 gives erfc to within 1.5·10⁻⁷. The highest power comes first. */
const ERFC_SLOPE = f32(0.3275911);
const ERFC_COEFFICIENTS = Float32Array.of(1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592);

/** Two straight lines that meet at zero, by their slopes. */
function lines(below: number, above: number): Curve {
  return (x, y) => {
    for (let i = 0; i < x.length; i++) y[i] = x[i] * (x[i] > 0 ? above : below);
  };
}

/** x·σ(alpha·x) */
export function swish(alpha: number): Curve {
  return (x, y) => {
    for (let i = 0; i < x.length; i++) y[i] = x[i] * sigmoid(f32(f32(alpha) * x[i]));
  };
}

function hardGate(x: number): number {
  return Math.max(0, Math.min(f32(f32(x + 3) / 6), 1));
}

export function leakyRelu(slope: number): Curve {
  return lines(f32(slope), 1);
}

export const CURVES: Readonly<Record<Exclude<OpParams<'activation'>['curve'], 'leaky_relu'>, Curve>> = {
  silu(x, y) {
    for (let i = 0; i < x.length; i++) y[i] = silu(x[i]);
  },
  gelu_tanh(x, y) {
    for (let i = 0; i < x.length; i++) {
      const cubic = f32(x[i] * f32(1 + TANH_CUBIC * f32(x[i] * x[i])));
      y[i] = x[i] * sigmoid(f32(TANH_SLOPE * cubic));
    }
  },
  gelu_erf(x, y) {
    for (let i = 0; i < x.length; i++) {
      const z = f32(Math.abs(x[i]) * f32(Math.SQRT1_2));
      const t = f32(1 / f32(1 + ERFC_SLOPE * z));
      let polynomial = 0;
      for (let k = 0; k < ERFC_COEFFICIENTS.length; k++) polynomial = f32(f32(polynomial + ERFC_COEFFICIENTS[k]) * t);
      const tail = f32(polynomial * f32(Math.exp(-f32(z * z)))) / 2;
      y[i] = x[i] * (x[i] < 0 ? tail : f32(1 - tail));
    }
  },
  gelu_quick: swish(1.702),
  relu: lines(0, 1),
  neg: lines(-1, -1),
  abs: lines(-1, 1),
  relu_squared(x, y) {
    for (let i = 0; i < x.length; i++) y[i] = Math.max(x[i], 0) * x[i];
  },
  elu(x, y) {
    for (let i = 0; i < x.length; i++) y[i] = x[i] > 0 ? x[i] : Math.expm1(x[i]);
  },
  sigmoid(x, y) {
    for (let i = 0; i < x.length; i++) y[i] = sigmoid(x[i]);
  },
  tanh(x, y) {
    for (let i = 0; i < x.length; i++) y[i] = Math.tanh(x[i]);
  },
  softplus(x, y) {
    for (let i = 0; i < x.length; i++) y[i] = softplus(x[i]);
  },
  exp(x, y) {
    for (let i = 0; i < x.length; i++) y[i] = Math.exp(x[i]);
  },
  hardsigmoid(x, y) {
    for (let i = 0; i < x.length; i++) y[i] = hardGate(x[i]);
  },
  hardswish(x, y) {
    for (let i = 0; i < x.length; i++) y[i] = x[i] * hardGate(x[i]);
  },
  sign(x, y) {
    for (let i = 0; i < x.length; i++) y[i] = Math.sign(x[i]);
  },
  step(x, y) {
    for (let i = 0; i < x.length; i++) y[i] = x[i] > 0 ? 1 : 0;
  },
};
