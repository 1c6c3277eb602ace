// TensorFlow.js's kernels as opdiff ops. cpu.ts, wasm.ts, webgl.ts and webgpu.ts each choose a backend for them.
import * as tf from '@tensorflow/tfjs-core';
import { type Backend, defineBackend } from 'opdiff';

type HostArray = Float32Array | Int32Array | Uint32Array;
type Operand = HostArray | GPUBufferBinding;

/** How operands become tensors, and results outputs. */
export interface Memory {
  readonly kind: 'host' | 'webgpu';
  /** Runs before the library's backend starts. */
  setup?(context: unknown): void;
  load(operand: Operand, shape: number[], dtype: 'float32' | 'int32'): tf.Tensor;
  store(output: Operand, result: tf.Tensor): void;
}

const HOST: Memory = {
  kind: 'host',
  // A copy: an operand is a view of memory that opdiff reuses.
  load: (values: HostArray, shape, dtype) =>
    tf.tensor(dtype === 'int32' ? new Int32Array(values) : new Float32Array(values), shape),
  store: (output: HostArray, result) => output.set(result.dataSync()),
};

interface Subject {
  /** TensorFlow.js's name for the backend. */
  readonly backend: string;
  readonly memory?: Memory;
  /** Sees each result before it is read. */
  readonly inspect?: (result: tf.Tensor) => void;
  /** The widest filter that its `depthwiseConv2d` takes. */
  readonly maxTaps?: number;
}

const OPERATIONS = {
  add: (a: tf.Tensor, b: tf.Tensor): tf.Tensor => tf.add(a, b),
  multiply: (a: tf.Tensor, b: tf.Tensor): tf.Tensor => tf.mul(a, b),
  gate: (a: tf.Tensor, b: tf.Tensor): tf.Tensor => tf.mul(a, tf.sigmoid(b)),
};

/** Each curve is x times this share. The library has kernels for sigmoid, erf and tanh, and none for a whole curve. */
const SHARES = {
  silu: (x: tf.Tensor): tf.Tensor => tf.sigmoid(x),
  gelu_erf: (x: tf.Tensor): tf.Tensor => toUnitInterval(tf.erf(tf.mul(x, Math.SQRT1_2))),
  gelu_tanh(x: tf.Tensor): tf.Tensor {
    const cubic = tf.add(x, tf.mul(tf.mul(tf.square(x), x), 0.044715));
    return toUnitInterval(tf.tanh(tf.mul(cubic, Math.sqrt(2 / Math.PI))));
  },
};

function toUnitInterval(signed: tf.Tensor): tf.Tensor {
  return tf.mul(tf.add(signed, 1), 0.5);
}

export function tensorflowOn({ backend, memory = HOST, inspect, maxTaps = Infinity }: Subject): Backend {
  function tensor<Rank extends tf.Rank>(operand: Operand, shape: tf.ShapeMap[Rank]): tf.Tensor<Rank> {
    return memory.load(operand, shape, 'float32') as tf.Tensor<Rank>;
  }

  /** Copies a result to its output, and frees every tensor that was made on the way. */
  function fill(output: Operand, compute: () => tf.Tensor): void {
    tf.tidy(() => {
      const result = compute();
      inspect?.(result);
      memory.store(output, result);
    });
  }

  return defineBackend({
    name: `tfjs-${backend}`,
    kind: memory.kind,
    async setup(context): Promise<void> {
      memory.setup?.(context);
      // Turns off its advice to install the native backend.
      tf.enableProdMode();
      if (!(await tf.setBackend(backend))) throw new Error(`TensorFlow.js cannot start its ${backend} backend`);
    },
    ops: {
      matvec({ w, x, y }, { rows, cols }): void {
        fill(y, () => tf.dot(tensor(w, [rows, cols]), tensor(x, [cols])));
      },
      matmul({ w, x, y }, { tokens, rows, cols }): void {
        fill(y, () => tf.matMul(tensor(x, [tokens, cols]), tensor(w, [rows, cols]), false, true));
      },
      grouped_matmul({ w, x, y }, { tokens, groups, rows, cols }): void {
        fill(y, () => {
          const byGroup = tf.transpose(tensor(x, [tokens, groups, cols]), [1, 0, 2]);
          return tf.transpose(tf.matMul(byGroup, tensor(w, [groups, rows, cols]), false, true), [1, 0, 2]);
        });
      },
      embedding({ w, ids, y }, { tokens, rows, cols }): void {
        fill(y, () => tf.gather(tensor(w, [rows, cols]), memory.load(ids, [tokens], 'int32')));
      },
      short_conv: {
        supports: ({ width }) =>
          width <= maxTaps || `its shader has code for each tap, so it is given ${maxTaps} at most`,
        run({ x, weight, state, y }, { tokens, channels, width }): void {
          tf.tidy(() => {
            const history = tf.concat([tensor(state, [width - 1, channels]), tensor(x, [tokens, channels])]);
            const image = tf.reshape<tf.Rank.R3>(history, [1, -1, channels]);
            const taps = tf.reshape<tf.Rank.R4>(tf.transpose(tensor(weight, [channels, width])), [
              1,
              width,
              channels,
              1,
            ]);
            fill(y, () => tf.depthwiseConv2d(image, taps, 1, 'valid'));
            fill(state, () => tf.slice(history, tokens));
          });
        },
      },
      softmax({ x, y }, { rows, cols, scale }): void {
        fill(y, () => tf.softmax(tf.mul(tensor(x, [rows, cols]), scale)));
      },
      activation({ x, y }, { count, curve }): void {
        fill(y, () => {
          const input = tensor(x, [count]);
          return tf.mul(input, SHARES[curve](input));
        });
      },
      elementwise({ a, b, y }, { rows, cols, operation, broadcast }): void {
        const shape: [number, number] = [broadcast === 'row' ? 1 : rows, broadcast === 'column' ? 1 : cols];
        fill(y, () => OPERATIONS[operation](tensor(a, [rows, cols]), tensor(b, shape)));
      },
      argmax({ x, index }, { rows, cols }): void {
        fill(index, () => tf.argMax(tensor(x, [rows, cols]), 1));
      },
      top_k: {
        supports: ({ cols, k, has_lengths }) => (k <= cols && !has_lengths) || 'tf.topk takes whole rows of k or more',
        run({ x, indices }, { rows, cols, k }): void {
          fill(indices, () => tf.topk(tensor(x, [rows, cols]), k).indices);
        },
      },
    },
  });
}
