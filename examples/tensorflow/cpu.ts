// TensorFlow.js's own matrix product, softmax and argmax, on its CPU backend. First: npm ci --prefix examples/tensorflow
import '@tensorflow/tfjs-backend-cpu';
import * as tf from '@tensorflow/tfjs-core';

type Operands = Record<string, Float32Array | Int32Array>;
type Params = Record<string, number>;

function matrix(values: Float32Array | Int32Array, rows: number, cols: number): tf.Tensor2D {
  return tf.tensor2d(values, [rows, cols]);
}

/** Copies a result to its output, and frees every tensor that was made on the way. */
function fill(output: Float32Array | Int32Array, compute: () => tf.Tensor): void {
  tf.tidy(() => output.set(compute().dataSync()));
}

export default {
  name: 'tfjs-cpu',
  async setup(): Promise<void> {
    // Turns off its advice to install the native backend.
    tf.enableProdMode();
    await tf.setBackend('cpu');
  },
  ops: {
    matvec({ w, x, y }: Operands, { rows, cols }: Params): void {
      fill(y, () => tf.matMul(matrix(w, rows, cols), matrix(x, cols, 1)));
    },
    matmul({ w, x, y }: Operands, { tokens, rows, cols }: Params): void {
      fill(y, () => tf.matMul(matrix(x, tokens, cols), matrix(w, rows, cols), false, true));
    },
    softmax({ x, y }: Operands, { rows, cols, scale }: Params): void {
      fill(y, () => tf.softmax(tf.mul(matrix(x, rows, cols), scale)));
    },
    argmax({ x, index }: Operands, { rows, cols }: Params): void {
      fill(index, () => tf.argMax(matrix(x, rows, cols), 1));
    },
  },
};
