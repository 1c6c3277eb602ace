// Try: opdiff run add_norm_project --backend examples/formula/kernels.ts
import { defineBackend, type Kernel } from 'opdiff';
import { AddNormProject } from './add-norm-project.ts';

/** The variance is divided by `cols - correction`. */
export function addNormProject(correction: number): Kernel<AddNormProject> {
  return ({ x, residual, gain, w, sum, y }, { tokens, cols, rows, eps }) => {
    for (let token = 0; token < tokens; token++) {
      const row = sum.subarray(token * cols, (token + 1) * cols);
      for (let c = 0; c < cols; c++) row[c] = x[token * cols + c] + residual[token * cols + c];
      const mean = row.reduce((total, value) => total + value, 0) / cols;
      const variance = row.reduce((total, value) => total + (value - mean) ** 2, 0) / (cols - correction);
      const normed = row.map((value, c) => ((value - mean) / Math.sqrt(variance + eps)) * gain[c]);
      for (let r = 0; r < rows; r++) {
        y[token * rows + r] = normed.reduce((total, value, c) => total + value * w[r * cols + c], 0);
      }
    }
  };
}

export default defineBackend({
  name: 'formula-example',
  specs: [AddNormProject],
  ops: { add_norm_project: addNormProject(0) },
});
