// The shortest kernels. Each export is the kernel of the op of that name.
import { silu } from '../functions.ts';
import { cpuKernel } from '../kernel.ts';
import { f32 } from '../vectors.ts';

export const silu_mul = cpuKernel<'silu_mul'>((operands, { count }) => {
  const gate = operands.input('gate');
  const up = operands.input('up');
  const y = operands.output('y');
  return () => {
    for (let i = 0; i < count; i++) y[i] = silu(gate[i]) * up[i];
  };
});

export const clamped_swiglu = cpuKernel<'clamped_swiglu'>((operands, params) => {
  const gate = operands.input('gate');
  const up = operands.input('up');
  const y = operands.output('y');
  const limit = f32(params.limit);
  return () => {
    for (let i = 0; i < y.length; i++) y[i] = silu(Math.min(gate[i], limit)) * Math.max(-limit, Math.min(up[i], limit));
  };
});
