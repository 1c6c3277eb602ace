import { silu } from '../functions.ts';
import { cpuKernel } from '../kernel.ts';

export const siluMul = cpuKernel<'silu_mul'>((operands, { count }) => {
  const gate = operands.input('gate');
  const up = operands.input('up');
  const y = operands.output('y');
  return () => {
    for (let i = 0; i < count; i++) y[i] = silu(gate[i]) * up[i];
  };
});
