import { CURVES, leakyRelu, swish } from '../curves.ts';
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

export const glu = cpuKernel<'glu'>((operands, { rows, cols, curve, halves, gate_half, alpha, limit }) => {
  const x = operands.input('x', { width: 2 * cols });
  const y = operands.output('y', { width: cols });
  const [step, second] = halves === 'split' ? [1, cols] : [2, 1];
  const [gateAt, upAt] = gate_half === 'first' ? [0, second] : [second, 0];
  const apply = curve === 'gpt_oss' ? swish(alpha) : CURVES[curve];
  const [most, added] = curve === 'gpt_oss' ? [f32(limit), 1] : [Infinity, 0];
  return () => {
    for (let row = 0; row < rows; row++) {
      for (let i = 0; i < cols; i++) y[row * cols + i] = Math.min(x[2 * row * cols + gateAt + i * step], most);
    }
    apply(y, y);
    for (let row = 0; row < rows; row++) {
      for (let i = 0; i < cols; i++) {
        y[row * cols + i] *= f32(Math.max(-most, Math.min(x[2 * row * cols + upAt + i * step], most)) + added);
      }
    }
  };
});

export const activation = cpuKernel<'activation'>((operands, { curve, slope }) => {
  const x = operands.input('x');
  const y = operands.output('y');
  const apply = curve === 'leaky_relu' ? leakyRelu(slope) : CURVES[curve];
  return () => apply(x, y);
});

export const elementwise = cpuKernel<'elementwise'>((operands, { rows, cols, operation, broadcast }) => {
  const a = operands.input('a', { width: cols });
  const b = operands.input('b', { width: broadcast === 'column' ? 1 : cols });
  const y = operands.output('y', { width: cols });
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
