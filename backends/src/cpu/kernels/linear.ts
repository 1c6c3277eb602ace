import { cpuKernel } from '../kernel.ts';
import { multiplyAny } from '../product.ts';
import { addScaled } from '../vectors.ts';

export const matvec = multiplyAny;
export const matmul = multiplyAny;
export const scaled_matmul = multiplyAny;
export const grouped_matmul = multiplyAny;
export const expert_matmul = multiplyAny;

export const embedding = cpuKernel<'embedding'>((operands, { tokens, cols, w_type }) => {
  const w = operands.rows('w', w_type, cols);
  const ids = operands.indices('ids');
  const y = operands.output('y', { width: cols });
  return () => {
    for (let t = 0; t < tokens; t++) w.read(ids[t], y, t * cols);
  };
});

export const weighted_sum = cpuKernel<'weighted_sum'>((operands, { tokens, terms, cols }) => {
  const x = operands.input('x', { width: cols });
  const weights = operands.input('weights', { width: terms });
  const y = operands.output('y', { width: cols });
  return () => {
    y.fill(0);
    for (let t = 0; t < tokens; t++) {
      for (let term = t * terms; term < (t + 1) * terms; term++)
        addScaled(y, t * cols, weights, term, x, term * cols, cols);
    }
  };
});

export const hyper_mix = cpuKernel<'hyper_mix'>((operands, { tokens, streams, cols }) => {
  const x = operands.input('x', { width: cols });
  const branch = operands.input('branch', { width: cols });
  const post = operands.input('post', { width: streams });
  const mix = operands.input('mix', { width: streams });
  const y = operands.output('y', { width: cols });
  return () => {
    y.fill(0);
    for (let t = 0; t < tokens; t++) {
      for (let j = 0; j < streams; j++) {
        const target = t * streams + j;
        addScaled(y, target * cols, post, target, branch, t * cols, cols);
        for (let source = t * streams; source < (t + 1) * streams; source++) {
          addScaled(y, target * cols, mix, source * streams + j, x, source * cols, cols);
        }
      }
    }
  };
});
