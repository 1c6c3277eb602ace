// gpu.js kernels. Try: opdiff run matvec silu_mul --backend examples/webgl/kernels.ts

type Thread = { thread: { x: number } };
type Kernel = ((...values: unknown[]) => unknown) & { setOutput(output: number[]): Kernel };
type Gpu = { createKernel(source: (this: Thread, ...values: never[]) => number, settings: object): Kernel };

const settings = {
  pipeline: true,
  dynamicOutput: true,
  dynamicArguments: true,
  precision: 'single',
  tactic: 'precision',
  // Without this, gpu.js ends every loop after 1,000 rounds.
  loopMaxIterations: 2 ** 24,
};

function dot(this: Thread, w: number[][], x: number[], cols: number): number {
  let sum = 0;
  for (let col = 0; col < cols; col++) sum += w[this.thread.x][col] * x[col];
  return sum;
}

function gated(this: Thread, gate: number[], up: number[]): number {
  const g = gate[this.thread.x];
  const small = Math.exp(-Math.min(Math.abs(g), 104));
  return ((g * (g < 0 ? small : 1)) / (1 + small)) * up[this.thread.x];
}

let matvec: Kernel;
let siluMul: Kernel;

export default {
  name: 'gpu-js-example',
  kind: 'webgl',
  setup({ gpu }: { gpu: Gpu }): void {
    matvec = gpu.createKernel(dot, settings);
    siluMul = gpu.createKernel(gated, settings);
  },
  ops: {
    matvec({ w, x }: Record<string, unknown>, { rows, cols }: Record<string, number>): object {
      return { y: matvec.setOutput([rows])(w, x, cols) };
    },
    silu_mul({ gate, up }: Record<string, unknown>, { count }: Record<string, number>): object {
      return { y: siluMul.setOutput([count])(gate, up) };
    },
  },
};
