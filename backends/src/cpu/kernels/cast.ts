import { cpuKernel } from '../kernel.ts';

export const cast = cpuKernel<'cast'>((operands, { from_type, to_type }) => {
  const x = operands.input('x', { type: from_type });
  const y = operands.output('y', { type: to_type });
  return () => y.set(x);
});
