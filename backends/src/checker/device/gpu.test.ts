import { beforeAll, expect, test } from 'vitest';
import { installWebGpu, openValidator } from '../../webgpu/dawn.ts';
import { checkingGpu } from './gpu.ts';
import { Watcher } from './watcher.ts';

const ADD = `
override amount = 1u;
@group(0) @binding(3) var<storage, read_write> data: array<u32>;
@compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) { data[id.x] += amount; }`;

const watcher = new Watcher(8);
let device: GPUDevice;

beforeAll(async () => {
  installWebGpu();
  const adapter = await checkingGpu(openValidator(), { subgroupSize: 8 }, watcher).requestAdapter();
  device = await (adapter as GPUAdapter).requestDevice({ requiredFeatures: ['shader-f16', 'subgroups'] });
});

function bufferOf(words: readonly number[], size = 4 * words.length): GPUBuffer {
  const { STORAGE, COPY_SRC, COPY_DST, INDIRECT } = GPUBufferUsage;
  const buffer = device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST | INDIRECT, mappedAtCreation: true });
  new Uint32Array(buffer.getMappedRange()).set(words);
  buffer.unmap();
  return buffer;
}

function submit(encode: (encoder: GPUCommandEncoder) => void): void {
  const encoder = device.createCommandEncoder();
  encode(encoder);
  device.queue.submit([encoder.finish()]);
}

async function wordsOf(buffer: GPUBuffer, offset = 0): Promise<number[]> {
  const staging = device.createBuffer({ size: buffer.size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
  submit((encoder) => encoder.copyBufferToBuffer(buffer, staging));
  await staging.mapAsync(GPUMapMode.READ);
  return [...new Uint32Array(staging.getMappedRange(offset))];
}

test('writes, copies and clears take effect in the order of the queue', async () => {
  const [a, b] = [bufferOf([1, 2, 3, 4]), bufferOf([5, 6, 7, 8])];
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(a, 4, b, 8, 8);
  encoder.clearBuffer(b, 0, 4);
  device.queue.writeBuffer(a, 8, new Uint32Array([10, 20, 30]), 1, 1);
  device.queue.submit([encoder.finish()]);
  expect(await wordsOf(b)).toEqual([0, 6, 2, 20]);
});

test('an async pipeline runs with its constants, a dynamic offset and an indirect count', async () => {
  const entry = { binding: 3, visibility: GPUShaderStage.COMPUTE };
  const layout = device.createBindGroupLayout({
    entries: [{ ...entry, buffer: { type: 'storage', hasDynamicOffset: true } }],
  });
  const pipeline = await device.createComputePipelineAsync({
    layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
    compute: { module: device.createShaderModule({ code: ADD }), constants: { amount: 5 } },
  });
  const buffer = bufferOf([], 256 + 12);
  const entries = [{ binding: 3, resource: { buffer, size: 12 } }];
  submit((encoder) => {
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, device.createBindGroup({ layout, entries }), new Uint32Array([0, 256]), 1, 1);
    pass.dispatchWorkgroupsIndirect(bufferOf([9, 2, 1, 1]), 4);
    pass.dispatchWorkgroups(1);
    pass.end();
  });
  expect(await wordsOf(buffer, 256)).toEqual([10, 5, 0]);
});

test('what Dawn refuses is an error of the device, and does nothing', async () => {
  const buffer = bufferOf([1, 2]);
  const errors: string[] = [];
  device.addEventListener('uncapturederror', (event) => {
    event.preventDefault();
    errors.push(event.error.message);
  });
  submit((encoder) => encoder.clearBuffer(buffer, 1, 4));
  expect(errors[0]).toMatch(/multiple of 4/);
  expect(await wordsOf(buffer)).toEqual([1, 2]);

  device.pushErrorScope('validation');
  device.createShaderModule({ code: 'fn' });
  expect(await device.popErrorScope()).toBeInstanceOf(GPUValidationError);
});

test('it notices when it is asked for its subgroup size', () => {
  expect(device).toBeInstanceOf(GPUDevice);
  expect(watcher.readsSize).toBe(false);
  expect(device.adapterInfo.subgroupMaxSize).toBe(8);
  expect(watcher.readsSize).toBe(true);
});
