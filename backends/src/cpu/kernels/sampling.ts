import { cpuKernel } from '../kernel.ts';
import { f32 } from '../vectors.ts';

/** Sorts a copy of the row to find the least logit that stays. All that equal it stay too. */
export const filter_logits = cpuKernel<'filter_logits'>(
  (operands, { rows, cols, temperature, top_k, top_p, min_p, min_p_first }) => {
    const x = operands.input('x', { width: cols });
    const y = operands.output('y', { width: cols });
    const sorted = new Float32Array(cols);
    const weights = new Float32Array(cols);
    const last = cols - 1;
    const firstCandidate = top_k === 0 ? 0 : Math.max(cols - top_k, 0);
    return () => {
      for (let start = 0; start < rows * cols; start += cols) {
        for (let i = 0; i < cols; i++) {
          y[start + i] = x[start + i] / f32(temperature);
          sorted[i] = y[start + i];
        }
        sorted.sort();
        let total = 0;
        for (let i = firstCandidate; i < cols; i++) {
          weights[i] = Math.exp(f32(sorted[i] - sorted[last]));
          if (!min_p_first || weights[i] >= f32(min_p)) total = f32(total + weights[i]);
        }
        const goal = top_p === 1 ? Infinity : f32(f32(top_p) * total);
        let least = last;
        for (let sum = weights[last]; least > firstCandidate && sum < goal && weights[least - 1] >= f32(min_p); ) {
          sum = f32(sum + weights[--least]);
        }
        for (let i = start; i < start + cols; i++) if (y[i] < sorted[least]) y[i] = -Infinity;
      }
    };
  },
);
