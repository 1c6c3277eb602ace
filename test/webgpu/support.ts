import { openDawn } from '@opdiff/backends/webgpu/dawn';
import { createWebGpuDevice, type WebGpuOptions } from '@opdiff/backends/webgpu/device';
import { webgpuBackend } from '@opdiff/backends/webgpu/index';
import type { WebGpuKernel, WebGpuModule } from '@opdiff/backends/webgpu/module';
import { parseCase } from '@opdiff/harness/case-id';
import type { Call, Device, View } from '@opdiff/harness/device';
import type { Result } from '@opdiff/harness/report';
import { checkOps } from '@opdiff/harness/run/op-suite';
import { ALL_OPS } from '@opdiff/ops/index';
import { onTestFinished } from 'vitest';

export async function startDevice(module = webgpuBackend, options?: WebGpuOptions): Promise<Device> {
  const device = await createWebGpuDevice(module, await openDawn(module.features), options);
  onTestFinished(() => device.close());
  return device;
}

/** The ordinary verdicts on these cases. */
export async function judge(module: WebGpuModule, ids: readonly string[], options?: WebGpuOptions): Promise<Result[]> {
  const backend = { source: module.name, name: module.name, start: () => startDevice(module, options) };
  const cases = ids.map((id) => parseCase(id, ALL_OPS));
  return (await checkOps({ specs: ALL_OPS, cases, backends: [backend] })).results;
}

export function vector(device: Device, values: readonly number[], dtype: 'f32' | 'i32' = 'f32'): View {
  const data = dtype === 'f32' ? Float32Array.from(values) : Int32Array.from(values);
  const buffer = device.allocate(dtype, data.byteLength);
  device.write(buffer, 0, new Uint8Array(data.buffer));
  return { buffer, dtype, shape: [values.length], offset: 0 };
}

export async function contents(device: Device, { buffer, dtype, shape }: View): Promise<number[]> {
  const bytes = await device.read(buffer, 0, 4 * shape.reduce((count, size) => count * size));
  return [...(dtype === 'f32' ? new Float32Array(bytes.buffer) : new Int32Array(bytes.buffer))];
}

/** A call whose output is `y`, with the params of a case id. */
export function callOf(id: string, operands: Record<string, View>, varying?: string[]): Call {
  const { spec, params } = parseCase(id, ALL_OPS);
  return { op: spec.name, params, operands, writes: ['y'], varying };
}

export function castShader(guard = 'if (id.x >= count) { return; }'): string {
  return `
    @group(0) @binding(0) var<storage, read> x: array<u32>;
    @group(0) @binding(1) var<storage, read_write> y: array<u32>;
    @group(0) @binding(2) var<uniform> count: u32;
    @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
      _ = count;
      ${guard}
      y[id.x] = x[min(id.x, count - 1)];
    }`;
}

/** A backend as a user writes one: `cast` from f32 to f32, with one uniform buffer for all calls. */
export function castModule(code = castShader(), around = (run: WebGpuKernel['run']) => run): WebGpuModule {
  let pipeline: GPUComputePipeline;
  let uniform: GPUBuffer;
  const run: WebGpuKernel['run'] = ({ x, y }, { count }, { device, encoder }) => {
    device.queue.writeBuffer(uniform, 0, Uint32Array.of(Number(count)));
    const entries = [x, y, { buffer: uniform }].map((resource, binding) => ({ binding, resource }));
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
    pass.dispatchWorkgroups(Math.ceil(Number(count) / 64));
    pass.end();
  };
  return {
    name: 'mine',
    kind: 'webgpu',
    setup({ device }) {
      const module = device.createShaderModule({ code });
      pipeline = device.createComputePipeline({ layout: 'auto', compute: { module } });
      uniform = device.createBuffer({ size: 4, usage: GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST });
    },
    ops: { cast: around(run) },
  };
}
