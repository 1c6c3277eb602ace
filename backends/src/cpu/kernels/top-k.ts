import { cpuKernel } from '../kernel.ts';
import { largestChooser } from '../largest.ts';

export const top_k = cpuKernel<'top_k'>((operands, { rows, cols, k, has_lengths, ties }) => {
  const lengths = has_lengths ? operands.indices('lengths') : undefined;
  const choose = largestChooser(operands.input('x'), operands.indices('indices'), k, ties);
  return () => {
    for (let row = 0; row < rows; row++) choose(row * cols, lengths === undefined ? cols : lengths[row], row * k);
  };
});
