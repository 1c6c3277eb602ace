import type { RemoteDevice } from '@opdiff/backends/remote/remote-device';
import { FILLED_KERNEL } from '@opdiff/harness/device';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { NOTHING, newCall, outputOf, readView, releaseAll, spentOn, startMeteredPage } from './support.ts';

let device: RemoteDevice;
beforeAll(async () => {
  device = await startMeteredPage('users');
});
afterAll(() => device?.close());

const a = Float32Array.of(1, 2, 3, 4, 5, 6);
const b = Float32Array.of(10, 20, 30, 40, 50, 60);

function addition(kernel: string) {
  return {
    ...newCall(device, 'elementwise', { rows: 2, cols: 3, operation: 'add', broadcast: 'none' }, { a, b }),
    kernel,
  };
}

const seen = async () => (await device.task('seen')) as { packs: number; operands: object };

test.each(['texture', 'immutable', 'packed texture', 'arrays'])('a kernel may return: %s', async (kernel) => {
  expect([...(await outputOf(device, addition(kernel)))]).toEqual([11, 22, 33, 44, 55, 66]);
});

test.each([
  ['nothing', 'the kernel returned no y: return { y }'],
  ['too few', 'the kernel returned 2 values for y, which has 6'],
  ['falls back', 'gpu.js would run this kernel in JavaScript instead of WebGL: constant "unsupported"'],
])('the kernel "%s" is an error of its own case alone', async (kernel, message) => {
  await expect(outputOf(device, addition(kernel))).rejects.toThrow(message);
  expect((await outputOf(device, addition('texture')))[5]).toBe(66);
});

test.each(['texture', 'immutable'])('"%s" takes turns with ours, and a run leaves nothing behind', async (kernel) => {
  const first = addition(kernel);
  const second = addition(FILLED_KERNEL);
  const { y } = first.operands;
  const back = { ...second, operands: { a: y, b: second.operands.b, y: first.operands.a } };
  const program = await device.prepare({ calls: [first, back] });
  await device.run(program);
  const spent = await spentOn(device, () => Promise.all([device.run(program), device.run(program)]));
  expect(spent).toEqual(NOTHING);
  expect([...(await readView(device, y))]).toEqual([51, 102, 153, 204, 255, 306]);
  device.discard(program);
  releaseAll(device, first, second);
});

test('quant blocks are shown as their bytes, and integers as numbers', async () => {
  const w = Uint8Array.from({ length: 68 }, (_, i) => 255 - i);
  const call = newCall(
    device,
    'embedding',
    { w_type: 'q8_0', tokens: 2, rows: 2, cols: 32 },
    { w, ids: Int32Array.of(1, -1) },
  );
  await outputOf(device, call);
  expect((await seen()).operands).toMatchObject({ w: [[...w.subarray(0, 34)], [...w.subarray(34)]], ids: [1, -1] });
});

test('an output of quant blocks is returned as its bytes', async () => {
  const call = newCall(device, 'quantize', { to_type: 'q4_0', rows: 3, cols: 32 }, {});
  expect([...(await outputOf(device, call))]).toEqual(Array.from({ length: 54 }, (_, i) => 255 - i));
});

test('outer axes beyond three are folded, and an updated operand is returned whole', async () => {
  const sizes = { new_tokens: 1, kv_heads: 1, head_dim: 1, block_size: 3, blocks: 2, table_len: 1, cache_len: 0 };
  const cacheK = await outputOf(device, newCall(device, 'paged_kv_write', sizes, { cache_k: a, cache_v: b }));
  expect((await seen()).operands).toMatchObject({ cache_k: [...a].map((value) => [[value]]) });
  expect(cacheK).toEqual(b);
});

test('pack runs once for each weight, and again when that is rewritten', async () => {
  const call = newCall(device, 'matvec', { rows: 2, cols: 3 }, { w: a });
  device.discard(await device.prepare({ calls: [call, call] }));
  expect((await seen()).packs).toBe(1);
  device.write(call.operands.w.buffer, 0, new Uint8Array(b.buffer));
  expect([...(await outputOf(device, call))]).toEqual([60, 50]);
  expect((await seen()).packs).toBe(2);
});
