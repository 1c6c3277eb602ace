import { cpuKernel } from '../kernel.ts';

export const embedding = cpuKernel<'embedding'>((operands, { tokens, cols, w_type }) => {
  const w = operands.rows('w', w_type, cols);
  const ids = operands.indices('ids');
  const y = operands.output('y');
  return () => {
    for (let t = 0; t < tokens; t++) w.read(ids[t], y, t * cols);
  };
});
