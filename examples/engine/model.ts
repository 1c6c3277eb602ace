import type { EngineModel } from 'opdiff';
import { HIDDEN, Sequence, VOCAB } from './sequence.ts';
import code from './step.wgsl';

/** A toy with made-up weights. A real engine would read the checkpoint that `load` is given. */
export function loadModel(device: GPUDevice, capacity: number, SequenceClass = Sequence): EngineModel {
  const values = Float32Array.from({ length: VOCAB * HIDDEN }, (_, index) => Math.sin(index * index));
  const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_DST;
  const weights = device.createBuffer({ size: values.byteLength, usage });
  device.queue.writeBuffer(weights, 0, values);
  const pipeline = device.createComputePipeline({
    layout: 'auto',
    compute: { module: device.createShaderModule({ code }) },
  });
  return {
    vocab: VOCAB,
    hidden: HIDDEN,
    newSequence: () => new SequenceClass({ device, pipeline, weights, capacity }),
    dispose: () => weights.destroy(),
  };
}
