import { defineBackend, type GpuKernel, type GpuThread } from 'opdiff';

/** gpu.js compiles this function to a shader, which runs once for each row. */
function dotOfRow(this: GpuThread, w: number[][], x: number[], cols: number): number {
  let sum = 0;
  for (let col = 0; col < cols; col++) sum += w[this.thread.x][col] * x[col];
  return sum;
}

let dot: GpuKernel;

// Add kernels under `ops`. `npx opdiff list` names the ops, and `npx opdiff list matvec` describes one.
export default defineBackend({
  name: 'my-webgl',
  kind: 'webgl',
  setup({ gpu }): void {
    dot = gpu.createKernel(dotOfRow, {
      pipeline: true,
      dynamicOutput: true,
      dynamicArguments: true,
      precision: 'single',
      tactic: 'precision',
      // Without this, gpu.js ends every loop after 1,000 rounds.
      loopMaxIterations: 2 ** 24,
    });
  },
  ops: {
    matvec: ({ w, x }, { rows, cols }) => ({ y: dot.setOutput([rows])(w, x, cols) }),
  },
});
