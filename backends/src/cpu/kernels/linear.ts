import { cpuKernel } from '../kernel.ts';
import { addScaled, dotInto } from '../vectors.ts';

export const matvec = cpuKernel<'matvec'>((operands, { rows, cols, w_type }) => {
  const w = operands.rows('w', w_type, cols);
  const x = operands.input('x');
  const y = operands.output('y');
  return () => {
    for (let row = 0; row < rows; row++) dotInto(y, row, w.values, w.load(row), x, 0, cols);
  };
});

export const matmul = cpuKernel<'matmul'>((operands, { tokens, rows, cols, w_type }) => {
  const w = operands.rows('w', w_type, cols);
  const x = operands.input('x', { width: cols });
  const y = operands.output('y', { width: rows });
  return () => {
    for (let row = 0; row < rows; row++) {
      const from = w.load(row);
      for (let t = 0; t < tokens; t++) dotInto(y, t * rows + row, w.values, from, x, t * cols, cols);
    }
  };
});

export const grouped_matmul = cpuKernel<'grouped_matmul'>((operands, { tokens, groups, rows, cols, w_type }) => {
  const w = operands.rows('w', w_type, cols);
  const x = operands.input('x');
  const y = operands.output('y');
  return () => {
    for (let group = 0; group < groups; group++) {
      for (let row = 0; row < rows; row++) {
        const from = w.load(group * rows + row);
        for (let t = 0; t < tokens; t++) {
          const vector = t * groups + group;
          dotInto(y, vector * rows + row, w.values, from, x, vector * cols, cols);
        }
      }
    }
  };
});

export const expert_matmul = cpuKernel<'expert_matmul'>((operands, { picks, rows, cols, shared_input, w_type }) => {
  const w = operands.rows('w', w_type, cols);
  const x = operands.input('x');
  const ids = operands.indices('ids');
  const y = operands.output('y');
  return () => {
    y.fill(0);
    for (let slot = 0; slot < ids.length; slot++) {
      if (ids[slot] < 0) continue;
      const vector = shared_input ? Math.floor(slot / picks) : slot;
      for (let row = 0; row < rows; row++) {
        dotInto(y, slot * rows + row, w.values, w.load(ids[slot] * rows + row), x, vector * cols, cols);
      }
    }
  };
});

export const embedding = cpuKernel<'embedding'>((operands, { tokens, cols, w_type }) => {
  const w = operands.rows('w', w_type, cols);
  const ids = operands.indices('ids');
  const y = operands.output('y');
  return () => {
    for (let t = 0; t < tokens; t++) w.read(ids[t], y, t * cols);
  };
});

export const weighted_sum = cpuKernel<'weighted_sum'>((operands, { tokens, terms, cols }) => {
  const x = operands.input('x');
  const weights = operands.input('weights');
  const y = operands.output('y');
  return () => {
    y.fill(0);
    for (let t = 0; t < tokens; t++) {
      for (let term = t * terms; term < (t + 1) * terms; term++)
        addScaled(y, t * cols, weights, term, x, term * cols, cols);
    }
  };
});

export const hyper_mix = cpuKernel<'hyper_mix'>((operands, { tokens, streams, cols }) => {
  const x = operands.input('x');
  const branch = operands.input('branch');
  const post = operands.input('post');
  const mix = operands.input('mix');
  const y = operands.output('y');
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
