import { cpuKernel } from '../kernel.ts';

export const scatter_rows = cpuKernel<'scatter_rows'>((operands, { rows, cols, cache_type }) => {
  const x = operands.input('x');
  const targets = operands.indices('targets');
  const cache = operands.rows('cache', cache_type, cols);
  return () => {
    for (let row = 0; row < rows; row++) if (targets[row] >= 0) cache.write(targets[row], x, row * cols);
  };
});
