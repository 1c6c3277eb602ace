import type { OpParams } from '../../op-types.ts';
import { sigmoid, silu } from '../functions.ts';
import { cpuKernel } from '../kernel.ts';
import { f32 } from '../vectors.ts';

export const silu_mul = cpuKernel<'silu_mul'>((operands, { count }) => {
  const gate = operands.input('gate');
  const up = operands.input('up');
  const y = operands.output('y');
  return () => {
    for (let i = 0; i < count; i++) y[i] = silu(gate[i]) * up[i];
  };
});

export const clamped_swiglu = cpuKernel<'clamped_swiglu'>((operands, params) => {
  const gate = operands.input('gate');
  const up = operands.input('up');
  const y = operands.output('y');
  const limit = f32(params.limit);
  return () => {
    for (let i = 0; i < y.length; i++) y[i] = silu(Math.min(gate[i], limit)) * Math.max(-limit, Math.min(up[i], limit));
  };
});

/** ½·(1 + tanh z) is σ(2z), which cannot overflow. This is twice √(2/π). */
const TANH_SLOPE = f32(2 * Math.sqrt(2 / Math.PI));
const TANH_CUBIC = f32(0.044715);

/** Abramowitz and Stegun's formula 7.1.26 gives erfc to within 1.5·10⁻⁷. The highest power comes first. */
const ERFC_SLOPE = f32(0.3275911);
const ERFC_COEFFICIENTS = Float32Array.of(1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592);

type Curve = (x: Float32Array, y: Float32Array) => void;

const CURVES: Readonly<Record<OpParams<'activation'>['curve'], Curve>> = {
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
};

export const activation = cpuKernel<'activation'>((operands, { curve }) => {
  const x = operands.input('x');
  const y = operands.output('y');
  const apply = CURVES[curve];
  return () => apply(x, y);
});

export const elementwise = cpuKernel<'elementwise'>((operands, { rows, cols, operation, broadcast }) => {
  const a = operands.input('a');
  const b = operands.input('b');
  const y = operands.output('y');
  const [rowStep, columnStep] = { none: [cols, 1], row: [0, 1], column: [1, 0] }[broadcast];
  const adds = operation === 'add';
  const gates = operation === 'gate';
  return () => {
    for (let row = 0; row < rows; row++) {
      for (let column = 0, at = row * cols; column < cols; column++, at++) {
        const other = b[row * rowStep + column * columnStep];
        if (adds) y[at] = a[at] + other;
        else y[at] = a[at] * (gates ? sigmoid(other) : other);
      }
    }
  };
});
