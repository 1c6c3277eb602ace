// Kernels on typed arrays. A module needs no import of opdiff, and may have any of the ops.
type Operands = Record<string, Float32Array>;
type Params = Record<string, number>;

export default {
  name: 'host-example',
  ops: {
    matvec({ w, x, y }: Operands, { rows, cols }: Params): void {
      for (let row = 0; row < rows; row++) {
        let sum = 0;
        for (let col = 0; col < cols; col++) sum += w[row * cols + col] * x[col];
        y[row] = sum;
      }
    },

    softmax({ x, y }: Operands, { rows, cols, scale }: Params): void {
      for (let row = 0; row < rows; row++) {
        const scores = x.subarray(row * cols, (row + 1) * cols);
        const largest = scores.reduce((most, score) => Math.max(most, score));
        const weights = scores.map((score) => Math.exp(scale * (score - largest)));
        const total = weights.reduce((sum, weight) => sum + weight);
        for (let col = 0; col < cols; col++) y[row * cols + col] = weights[col] / total;
      }
    },
  },
};
