import { silu } from '../functions.ts';
import { cpuKernel } from '../kernel.ts';
import { dotInto, f32 } from '../vectors.ts';

/** Gives a function that sets one row of `y` to that of `x` over its root mean square. `y` may be `x`. */
function rmsNormalizer(x: Float32Array, y: Float32Array, cols: number, eps: number): (row: number) => void {
  const squares = new Float32Array(1);
  return (row) => {
    const start = row * cols;
    dotInto(squares, 0, x, start, x, start, cols);
    const root = f32(Math.sqrt(f32(f32(squares[0] / cols) + f32(eps))));
    for (let i = start; i < start + cols; i++) y[i] = x[i] / root;
  };
}

export const rms_norm = cpuKernel<'rms_norm'>((operands, { rows, cols, eps, weight_offset, has_weight }) => {
  const x = operands.input('x', { width: cols });
  const weight = has_weight ? operands.input('weight') : undefined;
  const y = operands.output('y', { width: cols });
  const normalize = rmsNormalizer(x, y, cols, eps);
  return () => {
    for (let row = 0; row < rows; row++) {
      normalize(row);
      if (weight === undefined) continue;
      for (let i = 0; i < cols; i++) y[row * cols + i] *= f32(f32(weight_offset) + weight[i]);
    }
  };
});

export const l2_norm = cpuKernel<'l2_norm'>((operands, { rows, cols, eps, eps_mode }) => {
  const x = operands.input('x', { width: cols });
  const y = operands.output('y', { width: cols });
  const [inside, floor] = eps_mode === 'inside' ? [f32(eps), 0] : [0, f32(eps)];
  const squares = new Float32Array(1);
  return () => {
    for (let start = 0; start < rows * cols; start += cols) {
      dotInto(squares, 0, x, start, x, start, cols);
      const length = Math.max(f32(Math.sqrt(f32(squares[0] + inside))), floor);
      for (let i = start; i < start + cols; i++) y[i] = x[i] / length;
    }
  };
});

export const gated_norm = cpuKernel<'gated_norm'>((operands, { rows, cols, eps }) => {
  const gate = operands.input('gate', { width: cols });
  const weight = operands.input('weight');
  const y = operands.output('y', { width: cols });
  const normalize = rmsNormalizer(operands.input('x', { width: cols }), y, cols, eps);
  return () => {
    for (let row = 0; row < rows; row++) {
      normalize(row);
      for (let i = 0, at = row * cols; i < cols; i++, at++) y[at] = f32(y[at] * weight[i]) * silu(gate[at]);
    }
  };
});

export const add_rms_norm = cpuKernel<'add_rms_norm'>((operands, { rows, cols, eps }) => {
  const x = operands.input('x', { width: cols });
  const residual = operands.input('residual', { width: cols });
  const weight = operands.input('weight');
  const sum = operands.output('sum', { width: cols });
  const y = operands.output('y', { width: cols });
  const normalize = rmsNormalizer(sum, y, cols, eps);
  return () => {
    for (let row = 0; row < rows; row++) {
      for (let at = row * cols; at < (row + 1) * cols; at++) sum[at] = x[at] + residual[at];
      normalize(row);
      for (let i = 0; i < cols; i++) y[row * cols + i] *= weight[i];
    }
  };
});

export const layer_norm = cpuKernel<'layer_norm'>((operands, { rows, cols, eps, has_weight, has_bias }) => {
  const x = operands.input('x', { width: cols });
  const weight = has_weight ? operands.input('weight') : new Float32Array(cols).fill(1);
  const bias = has_bias ? operands.input('bias') : new Float32Array(cols);
  const y = operands.output('y', { width: cols });
  const normalize = rmsNormalizer(y, y, cols, eps);
  return () => {
    for (let row = 0, start = 0; row < rows; row++, start += cols) {
      let total = 0;
      for (let at = start; at < start + cols; at++) total = f32(total + x[at]);
      for (let at = start; at < start + cols; at++) y[at] = x[at] - f32(total / cols);
      normalize(row);
      for (let i = 0; i < cols; i++) y[start + i] = y[start + i] * weight[i] + bias[i];
    }
  };
});
