import { cpuKernel } from '../kernel.ts';
import { addScaled, f32 } from '../vectors.ts';

export const softmax = cpuKernel<'softmax'>((operands, { rows, cols, scale, has_mask, has_sinks }) => {
  const x = operands.input('x', { width: cols });
  const mask = has_mask ? operands.input('mask', { width: cols }) : undefined;
  const sinks = has_sinks ? operands.input('sinks') : undefined;
  const y = operands.output('y', { width: cols });
  return () => {
    for (let i = 0; i < x.length; i++) y[i] = f32(scale) * x[i];
    if (mask !== undefined) for (let i = 0; i < x.length; i++) y[i] += mask[i];
    for (let row = 0, start = 0; row < rows; row++, start += cols) {
      const end = start + cols;
      const sink = sinks === undefined ? -Infinity : sinks[row];
      let top = sink;
      for (let i = start; i < end; i++) top = Math.max(top, y[i]);
      if (top === -Infinity) {
        y.fill(0, start, end);
        continue;
      }
      let total = f32(Math.exp(f32(sink - top)));
      for (let i = start; i < end; i++) {
        y[i] = Math.exp(f32(y[i] - top));
        total = f32(total + y[i]);
      }
      for (let i = start; i < end; i++) y[i] /= total;
    }
  };
});

export const merge_attention = cpuKernel<'merge_attention'>((operands, params) => {
  const { parts, tokens, heads, head_dim, has_lse, lse_base } = params;
  const values = operands.input('part_y', { width: head_dim });
  const logarithms = operands.input('part_lse', { width: heads });
  const y = operands.output('y', { width: head_dim });
  const lse = has_lse ? operands.output('lse', { width: heads }) : undefined;
  const rows = tokens * heads;
  const unit = lse_base === 'e' ? 1 : f32(Math.LN2);
  const weights = new Float32Array(parts);
  return () => {
    y.fill(0);
    for (let row = 0; row < rows; row++) {
      let top = -Infinity;
      for (let part = 0; part < parts; part++) top = Math.max(top, logarithms[part * rows + row]);
      let total = 0;
      for (let part = 0, at = row; part < parts; part++, at += rows) {
        if (logarithms[at] === -Infinity) continue;
        weights[part] = Math.exp(f32(unit * f32(logarithms[at] - top)));
        total = f32(total + weights[part]);
        addScaled(y, row * head_dim, weights, part, values, at * head_dim, head_dim);
      }
      if (total > 0) for (let i = row * head_dim; i < (row + 1) * head_dim; i++) y[i] /= total;
      if (lse !== undefined) lse[row] = top + f32(f32(Math.log(total)) / unit);
    }
  };
});
