import { BackendAbsent, DeviceLost, UsageError } from '@opdiff/harness/errors';
import { expect, test } from 'vitest';
import { createHostDevice } from '../host/device.ts';
import { RemoteDevice } from './remote-device.ts';
import { serveDevice } from './serve.ts';

/** Two ends of a channel within this process, each of which records the size of its sends. */
function channelPair() {
  const listeners = [];
  return [0, 1].map((side) => ({
    sends: [],
    async send(bytes) {
      this.sends.push(bytes.length);
      const copy = bytes.slice();
      setImmediate(() => listeners[1 - side].data(copy));
    },
    listen(listener) {
      listeners[side] = listener;
    },
    async close() {
      listeners[1 - side]?.closed('the other side left');
    },
  }));
}

const module = {
  name: 'adder',
  ops: {
    add({ x }, { amount }) {
      if (amount < 0) throw new RangeError('negative');
      x[0] += amount;
    },
  },
};

async function connected(options?) {
  const [near, far] = channelPair();
  serveDevice(createHostDevice(module), far, options);
  return { device: await RemoteDevice.connect(near), near, far };
}

async function startAdding(device, amount: number) {
  const buffer = device.allocate('f32', 4);
  device.write(buffer, 0, new Uint8Array(Float32Array.of(1).buffer));
  const x = { buffer, dtype: 'f32', shape: [1], offset: 0 };
  const call = { op: 'add', params: { amount: 0 }, operands: { x }, writes: ['x'], varying: ['amount'] };
  await device.run(await device.prepare({ calls: [call] }), { amount });
  return async () => new Float32Array((await device.read(buffer, 0, 4)).buffer)[0];
}

test('a case costs one answer', async () => {
  const { device, far } = await connected();
  far.sends.length = 0;
  const result = await startAdding(device, 2);
  expect(await result()).toBe(3);
  expect(far.sends).toHaveLength(1);
});

test("a kernel's error comes with the next answer, once", async () => {
  const { device } = await connected();
  await expect((await startAdding(device, -1))()).rejects.toMatchObject({ name: 'RangeError', message: 'negative' });
  expect(await (await startAdding(device, 5))()).toBe(6);
});

test('a large operand goes in chunks and comes back whole', async () => {
  const { device, near, far } = await connected();
  const words = new Uint32Array(2 ** 24 + 3);
  for (let i = 0; i < words.length; i++) words[i] = i;
  const buffer = device.allocate('i32', words.byteLength + 8);
  device.write(buffer, 8, new Uint8Array(words.buffer));
  expect(Buffer.compare(await device.read(buffer, 8, words.byteLength), new Uint8Array(words.buffer))).toBe(0);
  expect(Math.max(...near.sends, ...far.sends)).toBe(8 * 2 ** 20);
});

test('a task runs beside the device, and may ask back', async () => {
  const tasks = {
    async lookUp({ key }, ask) {
      return [key, await ask('tensor', key)];
    },
  };
  const { device } = await connected({ tasks });
  const tensor = (key) => {
    if (key !== 'w') throw new UsageError(`no ${key}`);
    return Float32Array.of(0.5);
  };
  expect(await device.task('lookUp', { key: 'w' }, { tensor })).toEqual(['w', Float32Array.of(0.5)]);
  await expect(device.task('lookUp', { key: 'v' }, { tensor })).rejects.toEqual(new UsageError('no v'));
});

test('why a device did not start keeps its class', async () => {
  for (const error of [new UsageError('bad module'), new BackendAbsent('no GPU')]) {
    const [near, far] = channelPair();
    serveDevice(Promise.reject(error), far);
    await expect(RemoteDevice.connect(near)).rejects.toStrictEqual(error);
  }
});

test('a closed channel and stray bytes lose the device', async () => {
  for (const [mishap, message] of [
    [(far) => far.close(), 'the other side left'],
    [(far) => far.send(Buffer.from('oops')), 'broke the wire protocol: it sent "oops" where a frame should start'],
  ]) {
    const { device, far } = await connected();
    mishap(far);
    await expect(device.support('add', undefined, [])).rejects.toStrictEqual(new DeviceLost(message));
    await expect(device.run(1)).rejects.toBeInstanceOf(DeviceLost);
  }
});
