import { cpuKernel } from '../kernel.ts';
import { rmsNormalizer } from '../rms.ts';
import { f32 } from '../vectors.ts';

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
