import { Attender, visibleCount } from '../attender.ts';
import { cpuKernel } from '../kernel.ts';

export const attention = cpuKernel<'attention'>((operands, params) => {
  const { tokens, heads, kv_heads, head_dim, capacity, window, scale, cache_type } = params;
  const attender = new Attender({
    q: operands.input('q', { width: head_dim }),
    keys: operands.rows('cache_k', cache_type, head_dim),
    values: operands.rows('cache_v', cache_type, head_dim),
    sinks: params.has_sinks ? operands.input('sinks') : undefined,
    y: operands.output('y', { width: head_dim }),
    heads,
    scale,
    reach: capacity,
  });
  const [headStep, positionStep] = params.cache_layout === 'head_major' ? [capacity, 1] : [1, kv_heads];
  const groupSize = heads / kv_heads;
  return () => {
    for (let t = 0; t < tokens; t++) {
      const position = params.cache_len + t;
      const count = visibleCount(position, window);
      for (let head = 0; head < heads; head++) {
        const firstRow = Math.floor(head / groupSize) * headStep + (position + 1 - count) * positionStep;
        for (let i = 0; i < count; i++) attender.seen[i] = firstRow + i * positionStep;
        attender.attend(t, head, count);
      }
    }
  };
});
