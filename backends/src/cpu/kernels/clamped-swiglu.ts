import { silu } from '../functions.ts';
import { cpuKernel } from '../kernel.ts';
import { f32 } from '../vectors.ts';

export const clampedSwiglu = cpuKernel<'clamped_swiglu'>((operands, params) => {
  const gate = operands.input('gate');
  const up = operands.input('up');
  const y = operands.output('y');
  const limit = f32(params.limit);
  return () => {
    for (let i = 0; i < y.length; i++) y[i] = silu(Math.min(gate[i], limit)) * Math.max(-limit, Math.min(up[i], limit));
  };
});
