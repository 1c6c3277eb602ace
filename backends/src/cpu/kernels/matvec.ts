import { cpuKernel } from '../kernel.ts';
import { dotInto } from '../vectors.ts';

export const matvec = cpuKernel<'matvec'>((operands, { rows, cols, w_type }) => {
  const w = operands.rows('w', w_type, cols);
  const x = operands.input('x');
  const y = operands.output('y');
  return () => {
    for (let row = 0; row < rows; row++) dotInto(y, row, w.values, w.load(row), x, 0, cols);
  };
});
