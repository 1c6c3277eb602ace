import { Attender } from '../attender.ts';
import { cpuKernel } from '../kernel.ts';

export const sparse_attention = cpuKernel<'sparse_attention'>(
  (operands, { tokens, heads, head_dim, picks, scale, cache_type }) => {
    const kv = operands.rows('kv', cache_type, head_dim);
    const indices = operands.indices('indices');
    const attender = new Attender({
      q: operands.input('q', { width: head_dim }),
      keys: kv,
      values: kv,
      sinks: operands.input('sinks'),
      y: operands.output('y', { width: head_dim }),
      heads,
      scale,
      reach: picks,
    });
    return () => {
      for (let t = 0; t < tokens; t++) {
        let count = 0;
        for (let slot = t * picks; slot < (t + 1) * picks; slot++) {
          if (indices[slot] >= 0) attender.seen[count++] = indices[slot];
        }
        for (let head = 0; head < heads; head++) attender.attend(t, head, count);
      }
    };
  },
);
