import { cpuKernel } from '../kernel.ts';
import { largestChooser } from '../largest.ts';

export const argmax = cpuKernel<'argmax'>((operands, { rows, cols, ties }) => {
  const choose = largestChooser(operands.input('x', { width: cols }), operands.indices('index'), 1, ties);
  return () => {
    for (let row = 0; row < rows; row++) choose(row * cols, cols, row);
  };
});
