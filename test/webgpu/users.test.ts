import { webgpuBackend } from '@opdiff/backends/webgpu/index';
import type { WebGpuModule } from '@opdiff/backends/webgpu/module';
import { DeviceLost } from '@opdiff/harness/errors';
import { expect, test } from 'vitest';
import { callOf, castModule, castShader, contents, judge, startDevice, vector } from './support.ts';

const CAST = 'cast:count=70,from_type=f32,to_type=f32';
const statuses = async (module: WebGpuModule, ids = [CAST]) => (await judge(module, ids)).map(({ status }) => status);

test('a kernel gets exact sizes, rounded up to a word, and strides', async () => {
  const seen: unknown[] = [];
  const device = await startDevice({
    name: 'mine',
    ops: { softmax: ({ x }, _, { strides }) => seen.push(x?.offset, x?.size, strides.x) },
  });
  const x = { buffer: device.allocate('f16', 1024), dtype: 'f16', shape: [3, 5], offset: 256, rowStride: 7 } as const;
  await device.run(await device.prepare({ calls: [callOf('softmax:rows=3,cols=5', { x, y: x })] }));
  expect(seen).toEqual([256, 44, [7, 1]]);
});

test('a write past the end is caught, and both kinds of tail check pass', async () => {
  const [unchecked] = await judge(castModule(castShader('')), [CAST]);
  expect(unchecked).toMatchObject({ status: 'fail', reason: expect.stringMatching(/past/) });
  expect(await statuses(castModule())).toEqual(['pass']);
  expect(await statuses(castModule(castShader('if (id.x >= arrayLength(&y)) { return; }')))).toEqual(['pass']);
});

test('a kernel may be async, and may submit the encoder itself', async () => {
  const module = castModule(undefined, (run) => async (operands, params, context) => {
    await new Promise((resolve) => setTimeout(resolve, 5));
    run(operands, params, context);
    context.device.queue.submit([context.encoder.finish()]);
  });
  expect(await statuses(module)).toEqual(['pass']);
});

test('calls that share a uniform buffer keep their own values, between built-in kernels', async () => {
  const mine = castModule();
  const device = await startDevice({ ...mine, ops: { ...mine.ops, elementwise: webgpuBackend.ops.elementwise } });
  const [x, doubled, three, one, sum] = [[1, 2, 3], ...Array(4).fill([0, 0, 0])].map((values) =>
    vector(device, values),
  );
  const add = 'elementwise:rows=1,cols=3,operation=add,broadcast=none';
  const calls = [
    callOf(add, { a: x, b: x, y: doubled }),
    callOf('cast:count=3', { x: doubled, y: three }),
    callOf('cast:count=1', { x, y: one }),
    callOf(add, { a: three, b: one, y: sum }),
  ];
  await device.run(await device.prepare({ calls }));
  expect(await contents(device, sum)).toEqual([3, 4, 6]);
});

test('a shader that setup() cannot compile is the error of every case that uses it', async () => {
  const broken = castShader('let a = undeclared;');
  const awaited: WebGpuModule = {
    ...castModule(),
    setup: ({ device }) =>
      device.createComputePipelineAsync({
        layout: 'auto',
        compute: { module: device.createShaderModule({ code: broken }) },
      }),
  };
  const error = { status: 'error', reason: expect.stringContaining("unresolved value 'undeclared'") };
  for (const module of [castModule(broken), awaited]) {
    expect(await judge(module, [CAST, 'cast:count=3,from_type=f32,to_type=f32'])).toMatchObject([error, error]);
  }
});

test('a validation error costs its own case alone', async () => {
  const module = castModule(undefined, (run) => (operands, params, context) => {
    if (params.count === 3) context.encoder.beginComputePass().dispatchWorkgroups(1);
    else run(operands, params, context);
  });
  const [invalid, next] = await judge(module, ['cast:count=3,from_type=f32,to_type=f32', CAST]);
  expect(invalid).toMatchObject({ status: 'error', reason: expect.stringContaining('ComputePassEncoder') });
  expect(next.status).toBe('pass');
});

test('a lost device says so', async () => {
  const device = await startDevice({ name: 'mine', ops: { cast: (_, __, context) => context.device.destroy() } });
  const [x, y] = [vector(device, [1]), vector(device, [0])];
  const program = await device.prepare({ calls: [callOf('cast:count=1', { x, y })] });
  await expect(device.run(program).then(() => contents(device, y))).rejects.toThrow(DeviceLost);
});

test("navigator.gpu leads to the backend's device, which has its adapter's features and limits", async () => {
  const devices: GPUDevice[] = [];
  await startDevice({ name: 'mine', ops: {}, setup: ({ device }) => devices.push(device) });
  const adapter = (await navigator.gpu.requestAdapter()) as GPUAdapter;
  const device = await adapter.requestDevice();
  expect(device).toBe(devices[0]);
  expect([...device.features].sort()).toEqual([...adapter.features].sort());
  expect(device.limits.maxStorageBufferBindingSize).toBe(adapter.limits.maxStorageBufferBindingSize);
});

test('pack runs once for each weight, and again after it is rewritten', async () => {
  const packs: number[][] = [];
  const seen: unknown[] = [];
  const device = await startDevice({
    name: 'mine',
    ops: { matvec: { pack: (weights) => packs.push([...weights]), run: (_, __, { packed }) => seen.push(packed) } },
  });
  const [w, x, y] = [vector(device, [4, 5]), vector(device, [1, 1]), vector(device, [0])];
  const call = callOf('matvec:rows=1,cols=2', { w: { ...w, shape: [1, 2] }, x, y });
  await device.run(await device.prepare({ calls: [call, call] }));
  device.write(w.buffer, 0, new Uint8Array(Float32Array.of(6).buffer));
  await device.run(await device.prepare({ calls: [call] }));
  expect(packs.flat()).toEqual([4, 5, 6, 5]);
  expect(seen).toEqual([1, 1, 2]);
});

test("a matrix past the adapter's limits is a reason, not an error", async () => {
  const device = await startDevice({ name: 'mine', ops: { matvec: () => {} } });
  const sizes = [16, 2 ** 30].map((rows) => ({ rows, cols: 4096, w_type: 'f32' }));
  const [small, huge] = await device.support('matvec', undefined, sizes);
  expect(small).toHaveProperty('precision');
  expect(huge).toEqual({ reason: expect.stringMatching(/w takes \d+ MiB, and this adapter's max/) });
});
