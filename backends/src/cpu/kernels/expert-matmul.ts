import { cpuKernel } from '../kernel.ts';
import { dotInto } from '../vectors.ts';

export const expert_matmul = cpuKernel<'expert_matmul'>((operands, { picks, rows, cols, shared_input, w_type }) => {
  const w = operands.rows('w', w_type, cols);
  const x = operands.input('x');
  const ids = operands.indices('ids');
  const y = operands.output('y');
  return () => {
    y.fill(0);
    for (let slot = 0; slot < ids.length; slot++) {
      if (ids[slot] < 0) continue;
      const vector = shared_input ? Math.floor(slot / picks) : slot;
      for (let row = 0; row < rows; row++) {
        dotInto(y, slot * rows + row, w.values, w.load(ids[slot] * rows + row), x, vector * cols, cols);
      }
    }
  };
});
