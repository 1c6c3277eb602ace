import type { Device } from '@opdiff/harness/device';
import { expect, test, vi } from 'vitest';
import { callOf, contents, startDevice, vector } from './support.ts';

function positions(device: Device, count: number) {
  const outputs = Array.from({ length: count }, () => vector(device, [0], 'i32'));
  const calls = outputs.map((y) => callOf('position_map:tokens=1,mapping=position', { y }, ['cache_len']));
  return { outputs, calls };
}

async function spiedDevice() {
  const raws: GPUDevice[] = [];
  const device = await startDevice(undefined, { onDevice: (raw) => raws.push(raw) });
  return { device, raw: raws[0] };
}

test('a replay and its read are one upload, one pass and one submission, and create nothing', async () => {
  const { device, raw } = await spiedDevice();
  const { outputs, calls } = positions(device, 20);
  const program = await device.prepare({ calls });
  const step = async (cache_len: number) => {
    await device.run(program, { cache_len });
    return contents(device, outputs[19]);
  };
  expect([await step(1), await step(2)]).toEqual([[1], [2]]);

  const once = [
    vi.spyOn(raw.queue, 'submit'),
    vi.spyOn(raw.queue, 'writeBuffer'),
    vi.spyOn(GPUCommandEncoder.prototype, 'beginComputePass'),
  ];
  const never = (['createBuffer', 'createBindGroup', 'createComputePipeline'] as const).map((name) =>
    vi.spyOn(raw, name),
  );
  expect(await step(3)).toEqual([3]);
  expect([...once, ...never].map((spy) => spy.mock.calls.length)).toEqual([1, 1, 1, 0, 0, 0]);
  vi.restoreAllMocks();
});

test('runs that are held back see their own variables and writes', async () => {
  const device = await startDevice();
  const cache = [vector(device, [0, 0, 0]), vector(device, [0, 0, 0])];
  const row = vector(device, [7]);
  const operands = { cache_k: cache[0], cache_v: cache[1], new_k: row, new_v: row };
  const id = 'kv_cache_append_token_major:kv_heads=1,head_dim=1,capacity=3,cache_len=0,new_tokens=1';
  const program = await device.prepare({
    calls: [{ ...callOf(id, operands, ['cache_len']), writes: ['cache_k', 'cache_v'] }],
  });
  await device.run(program, { cache_len: 0 });
  await device.run(program, { cache_len: 1 });
  device.write(row.buffer, 0, new Uint8Array(Float32Array.of(9).buffer));
  await device.run(program, { cache_len: 2 });
  expect(await contents(device, cache[0])).toEqual([7, 7, 9]);
  await expect(device.run(program)).rejects.toThrow('needs the variable cache_len');
});

test('a program keeps released buffers alive, and nothing outlives it', async () => {
  const { device, raw } = await spiedDevice();
  const created = vi.spyOn(raw, 'createBuffer');
  const destroyed = vi.spyOn(GPUBuffer.prototype, 'destroy');
  const [x, index] = [vector(device, [1, 5, 2]), vector(device, [0], 'i32')];
  const program = await device.prepare({
    calls: [{ ...callOf('argmax:rows=1,cols=3', { x, index }), writes: ['index'] }],
  });
  device.release(x.buffer);
  await device.run(program);
  expect(await contents(device, index)).toEqual([1]);
  device.release(index.buffer);
  device.discard(program);
  const survivors = created.mock.results.filter(({ value }) => !destroyed.mock.contexts.includes(value));
  expect(created).toHaveBeenCalled();
  expect(survivors).toEqual([]);
  vi.restoreAllMocks();
});

test('timing a program runs it', async () => {
  const device = await startDevice();
  const { outputs, calls } = positions(device, 1);
  expect(await device.time?.(await device.prepare({ calls }), 3, { cache_len: 8 })).toBeTypeOf('number');
  expect(await contents(device, outputs[0])).toEqual([8]);
});
