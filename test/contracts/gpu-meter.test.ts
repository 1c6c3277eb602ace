import { openDawn } from '@opdiff/backends/webgpu/dawn';
import { meterGpuDevice } from '@opdiff/contracts/meter/webgpu';
import { expect, onTestFinished, test } from 'vitest';

async function newDevice(): Promise<GPUDevice> {
  const adapter = await (await openDawn()).requestAdapter();
  const device = await (adapter as GPUAdapter).requestDevice();
  onTestFinished(() => device.destroy());
  return device;
}

function buffersOn(device: GPUDevice) {
  const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  const data = device.createBuffer({ size: 1024, usage: STORAGE | COPY_SRC | COPY_DST });
  return { data, staging: device.createBuffer({ size: 256, usage: MAP_READ | COPY_DST }) };
}

async function download(device: GPUDevice, { data, staging }: ReturnType<typeof buffersOn>, copied: number) {
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(data, 0, staging, 0, copied);
  device.queue.submit([encoder.finish()]);
  await staging.mapAsync(GPUMapMode.READ, 0, 4);
  const [word] = new Uint32Array(staging.getMappedRange(0, 4));
  staging.unmap();
  return word;
}

function incrementTwice(device: GPUDevice, buffer: GPUBuffer) {
  const code = `@group(0) @binding(0) var<storage, read_write> x: u32;
    @compute @workgroup_size(1) fn main() { x++; }`;
  const module = device.createShaderModule({ code });
  const pipeline = device.createComputePipeline({ layout: 'auto', compute: { module } });
  const entries = [{ binding: 0, resource: { buffer } }];
  const encoder = device.createCommandEncoder();
  const pass = encoder.beginComputePass();
  pass.setPipeline(pipeline);
  pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
  pass.dispatchWorkgroups(1);
  pass.dispatchWorkgroups(1);
  pass.end();
  device.queue.submit([encoder.finish()]);
}

test('it counts what was counted by hand, and changes no result', async () => {
  const device = await newDevice();
  const { result, counts } = await meterGpuDevice(device).measure(async () => {
    const buffers = buffersOn(device);
    device.createTexture({ size: [4, 2], format: 'rgba16float', usage: GPUTextureUsage.COPY_DST });
    device.queue.writeBuffer(buffers.data, 0, new Uint32Array([7, 40, 0, 0]), 1, 2);
    incrementTwice(device, buffers.data);
    const word = await download(device, buffers, 4);
    buffers.staging.destroy();
    buffers.staging.destroy();
    return word;
  });
  expect(result).toBe(42);
  expect(counts).toEqual({
    allocations: 3,
    allocated_bytes: 1024 + 256 + 64,
    live_bytes: 1024 + 64,
    uploads: 1,
    upload_bytes: 8,
    readbacks: 1,
    readback_bytes: 4,
    submissions: 2,
    dispatches: 2,
    pipelines: 1,
    bind_groups: 1,
  });
});

test('a buffer older than the meter is seen, and costs what was copied into it', async () => {
  const device = await newDevice();
  const buffers = buffersOn(device);
  const usage = await meterGpuDevice(device).measure(() => download(device, buffers, 256));
  expect(usage.counts).toMatchObject({ readbacks: 1, readback_bytes: 256, allocations: 0 });
  expect(usage.sites('readbacks')).toEqual([expect.stringMatching(/^test\/contracts\/gpu-meter\.test\.ts:\d+/)]);
});

test('counters belong to one device, and a stopped meter leaves it as it was', async () => {
  const devices = [await newDevice(), await newDevice()];
  const meters = devices.map(meterGpuDevice);
  const reads = async (device: GPUDevice, count: number) => {
    const buffers = buffersOn(device);
    for (let read = 0; read < count; read++) await download(device, buffers, 4);
  };
  await Promise.all([reads(devices[0], 2), reads(devices[1], 5)]);
  meters[0].stop();
  await reads(devices[0], 1);
  expect(meters.map(({ counts }) => counts.readbacks)).toEqual([2, 5]);
  expect(Object.getOwnPropertyNames(devices[0])).not.toContain('createBuffer');
});
