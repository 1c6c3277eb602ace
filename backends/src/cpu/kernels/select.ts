import { cpuKernel } from '../kernel.ts';
import { largestChooser } from '../largest.ts';
import { dotInto, f32 } from '../vectors.ts';

export const argmax = cpuKernel<'argmax'>((operands, { rows, cols, ties }) => {
  const choose = largestChooser(operands.input('x', { width: cols }), operands.indices('index'), 1, ties);
  return () => {
    for (let row = 0; row < rows; row++) choose(row * cols, cols, row);
  };
});

export const top_k = cpuKernel<'top_k'>((operands, { rows, cols, k, has_lengths, ties }) => {
  const lengths = has_lengths ? operands.indices('lengths') : undefined;
  const choose = largestChooser(operands.input('x', { width: cols }), operands.indices('indices'), k, ties);
  return () => {
    for (let row = 0; row < rows; row++) choose(row * cols, lengths === undefined ? cols : lengths[row], row * k);
  };
});

export const indexer_scores = cpuKernel<'indexer_scores'>(
  (operands, { tokens, heads, head_dim, entries, scale, cache_type }) => {
    const q = operands.input('q', { width: head_dim });
    const keys = operands.rows('keys', cache_type, head_dim);
    const weights = operands.input('weights', { width: heads });
    const lengths = operands.indices('lengths');
    const scores = operands.output('scores', { width: entries });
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
