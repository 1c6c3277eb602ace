// First: npm ci --prefix examples/tensorflow
import { WebGPUBackend } from '@tensorflow/tfjs-backend-webgpu';
import * as tf from '@tensorflow/tfjs-core';
import { type Memory, tensorflowOn } from './kernels.ts';

const BACKEND = 'webgpu';

// By default, small tensors are worked out in JavaScript.
tf.env().set('WEBGPU_CPU_FORWARD', false);

let device: GPUDevice;

/** Submits at once, since the library submits its own work as it goes. */
function copy(from: GPUBufferBinding, to: GPUBufferBinding, bytes: number): void {
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(from.buffer, from.offset ?? 0, to.buffer, to.offset ?? 0, bytes);
  device.queue.submit([encoder.finish()]);
}

const memory: Memory = {
  kind: 'webgpu',
  /** The library would open a device of its own, which cannot see the operands. */
  setup(context: { adapter: GPUAdapter; device: GPUDevice }): void {
    device = context.device;
    tf.removeBackend(BACKEND);
    tf.registerBackend(BACKEND, () => new WebGPUBackend(device, context.adapter.info));
  },
  /** The library copies a whole buffer, and an operand is only a part of one. */
  load(operand: GPUBufferBinding, shape, dtype): tf.Tensor {
    const size = 4 * tf.util.sizeFromShape(shape);
    const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
    const buffer = device.createBuffer({ size, usage });
    copy(operand, { buffer }, size);
    const loaded = tf.tensor({ buffer }, shape, dtype);
    buffer.destroy();
    return loaded;
  },
  /** `dataToGPU` throws for a result that was worked out in JavaScript. */
  store(output: GPUBufferBinding, result): void {
    copy({ buffer: result.dataToGPU().buffer as GPUBuffer }, output, 4 * result.size);
  },
};

export default tensorflowOn({ backend: BACKEND, memory });
