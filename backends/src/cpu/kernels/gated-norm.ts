import { silu } from '../functions.ts';
import { cpuKernel } from '../kernel.ts';
import { rmsNormalizer } from '../rms.ts';
import { f32 } from '../vectors.ts';

export const gated_norm = cpuKernel<'gated_norm'>((operands, { rows, cols, eps }) => {
  const gate = operands.input('gate');
  const weight = operands.input('weight');
  const y = operands.output('y');
  const normalize = rmsNormalizer(operands.input('x'), y, cols, eps);
  return () => {
    for (let row = 0; row < rows; row++) {
      normalize(row);
      for (let i = 0, at = row * cols; i < cols; i++, at++) y[at] = f32(y[at] * weight[i]) * silu(gate[at]);
    }
  };
});
