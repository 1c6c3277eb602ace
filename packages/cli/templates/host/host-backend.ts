import { defineBackend } from 'opdiff';

// Add kernels under `ops`. `npx opdiff list` names the ops, and `npx opdiff list matvec` describes one.
export default defineBackend({
  name: 'my-host',
  ops: {
    matvec({ w, x, y }, { rows, cols }): void {
      for (let row = 0; row < rows; row++) {
        let sum = 0;
        for (let col = 0; col < cols; col++) sum += w[row * cols + col] * x[col];
        y[row] = sum;
      }
    },
  },
});
