import { cpuKernel } from '../kernel.ts';
import { dotInto, f32 } from '../vectors.ts';

export const indexer_scores = cpuKernel<'indexer_scores'>(
  (operands, { tokens, heads, head_dim, entries, scale, cache_type }) => {
    const q = operands.input('q');
    const keys = operands.rows('keys', cache_type, head_dim);
    const weights = operands.input('weights');
    const lengths = operands.indices('lengths');
    const scores = operands.output('scores');
    const match = new Float32Array(1);
    return () => {
      scores.fill(0);
      for (let t = 0; t < tokens; t++) {
        for (let entry = 0; entry < lengths[t]; entry++) {
          const from = keys.load(entry);
          let sum = 0;
          for (let head = t * heads; head < (t + 1) * heads; head++) {
            dotInto(match, 0, q, head * head_dim, keys.values, from, head_dim);
            sum = f32(sum + weights[head] * Math.max(match[0], 0));
          }
          scores[t * entries + entry] = f32(scale) * sum;
        }
      }
    };
  },
);
