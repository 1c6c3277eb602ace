/// <reference path="./wgsl-raw.d.ts" />
import { defineBackend } from 'opdiff';
import code from './matvec.wgsl?raw';

// TypeScript's own DOM types lack WebGPU's constants.
declare const GPUBufferUsage: Record<'UNIFORM' | 'COPY_DST', number>;

const WORKGROUP_SIZE = 64;

let pipeline: GPUComputePipeline;
let sizes: GPUBuffer;

// Add kernels under `ops`. `npx opdiff list` names the ops, and `npx opdiff list matvec` describes one.
export default defineBackend({
  name: 'my-wgsl',
  kind: 'webgpu',
  setup({ device }): void {
    const module = device.createShaderModule({ code });
    pipeline = device.createComputePipeline({ layout: 'auto', compute: { module } });
    sizes = device.createBuffer({ size: 16, usage: GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST });
  },
  ops: {
    matvec({ w, x, y }, { rows, cols }, { device, encoder }): void {
      device.queue.writeBuffer(sizes, 0, new Uint32Array([rows, cols]));
      // An operand is { buffer, offset, size }, which is a binding as it stands.
      const entries = [{ buffer: sizes }, w, x, y].map((resource, binding) => ({ binding, resource }));
      const pass = encoder.beginComputePass();
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
      pass.dispatchWorkgroups(Math.ceil(rows / WORKGROUP_SIZE));
      pass.end();
    },
  },
});
