import { cpuKernel } from '../kernel.ts';
import { dotInto, f32 } from '../vectors.ts';

export const l2_norm = cpuKernel<'l2_norm'>((operands, { rows, cols, eps, eps_mode }) => {
  const x = operands.input('x');
  const y = operands.output('y');
  const [inside, floor] = eps_mode === 'inside' ? [f32(eps), 0] : [0, f32(eps)];
  const squares = new Float32Array(1);
  return () => {
    for (let start = 0; start < rows * cols; start += cols) {
      dotInto(squares, 0, x, start, x, start, cols);
      const length = Math.max(f32(Math.sqrt(f32(squares[0] + inside))), floor);
      for (let i = start; i < start + cols; i++) y[i] = x[i] / length;
    }
  };
});
