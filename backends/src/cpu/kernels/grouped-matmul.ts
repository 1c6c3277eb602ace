import { cpuKernel } from '../kernel.ts';
import { dotInto } from '../vectors.ts';

export const grouped_matmul = cpuKernel<'grouped_matmul'>((operands, { tokens, groups, rows, cols, w_type }) => {
  const w = operands.rows('w', w_type, cols);
  const x = operands.input('x');
  const y = operands.output('y');
  return () => {
    for (let group = 0; group < groups; group++) {
      for (let row = 0; row < rows; row++) {
        const from = w.load(group * rows + row);
        for (let t = 0; t < tokens; t++) {
          const vector = t * groups + group;
          dotInto(y, vector * rows + row, w.values, from, x, vector * cols, cols);
        }
      }
    }
  };
});
