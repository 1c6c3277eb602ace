import { cpuKernel } from '../kernel.ts';
import { f32, softmaxInPlace } from '../vectors.ts';

export const softmax = cpuKernel<'softmax'>((operands, { rows, cols, scale }) => {
  const x = operands.input('x', { width: cols });
  const y = operands.output('y', { width: cols });
  return () => {
    for (let i = 0; i < x.length; i++) y[i] = f32(scale) * x[i];
    for (let row = 0; row < rows; row++) softmaxInPlace(y, row * cols, cols);
  };
});
