interface Context {
  device: GPUDevice;
  encoder: GPUCommandEncoder;
}

const WORKGROUP_SIZE = 64;

/** A backend module with one op, softmax, which this shader computes. */
export function softmaxBackend(name: string, code: string): object {
  let pipeline: GPUComputePipeline;
  let uniforms: GPUBuffer;

  function setup({ device }: Context): void {
    const module = device.createShaderModule({ code });
    pipeline = device.createComputePipeline({ layout: 'auto', compute: { module } });
    uniforms = device.createBuffer({ size: 16, usage: GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST });
  }

  function softmax(
    { x, y }: Record<string, GPUBufferBinding>,
    { rows, cols, scale }: Record<string, number>,
    { device, encoder }: Context,
  ): void {
    device.queue.writeBuffer(uniforms, 0, new Uint32Array([rows, cols]));
    device.queue.writeBuffer(uniforms, 8, new Float32Array([scale]));
    // An operand is { buffer, offset, size }, which is a binding as it stands.
    const entries = [{ buffer: uniforms }, x, y].map((resource, binding) => ({ binding, resource }));
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
    pass.dispatchWorkgroups(Math.ceil(rows / WORKGROUP_SIZE));
    pass.end();
  }

  return { name, kind: 'webgpu', setup, ops: { softmax } };
}
