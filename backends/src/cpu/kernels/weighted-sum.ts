import { cpuKernel } from '../kernel.ts';
import { addScaled } from '../vectors.ts';

export const weighted_sum = cpuKernel<'weighted_sum'>((operands, { tokens, terms, cols }) => {
  const x = operands.input('x');
  const weights = operands.input('weights');
  const y = operands.output('y');
  return () => {
    y.fill(0);
    for (let t = 0; t < tokens; t++) {
      for (let term = t * terms; term < (t + 1) * terms; term++)
        addScaled(y, t * cols, weights, term, x, term * cols, cols);
    }
  };
});
