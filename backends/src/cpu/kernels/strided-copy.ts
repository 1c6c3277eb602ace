import { cpuKernel } from '../kernel.ts';

export const strided_copy = cpuKernel<'strided_copy'>((operands, params) => {
  const { outer, middle, inner, x_offset, x_outer, x_middle, x_inner, y_offset, y_outer, y_middle, y_inner } = params;
  const x = operands.stored('x');
  const y = operands.stored('y');
  return () => {
    for (let a = 0; a < outer; a++) {
      for (let b = 0; b < middle; b++) {
        const from = x_offset + a * x_outer + b * x_middle;
        const to = y_offset + a * y_outer + b * y_middle;
        for (let c = 0; c < inner; c++) y[to + c * y_inner] = x[from + c * x_inner];
      }
    }
  };
});
