import { cpuKernel } from '../kernel.ts';
import { dotInto } from '../vectors.ts';

export const matmul = cpuKernel<'matmul'>((operands, { tokens, rows, cols, w_type }) => {
  const w = operands.rows('w', w_type, cols);
  const x = operands.input('x', { width: cols });
  const y = operands.output('y', { width: rows });
  return () => {
    for (let row = 0; row < rows; row++) {
      const from = w.load(row);
      for (let t = 0; t < tokens; t++) dotInto(y, t * rows + row, w.values, from, x, t * cols, cols);
    }
  };
});
