import type { Call, Device, View } from '@opdiff/harness/device';
import { DeviceLost } from '@opdiff/harness/errors';
import { describe, expect, test, vi } from 'vitest';
import { createHostDevice } from './device.ts';
import { bindable } from './kernel.ts';

const OFFSET = 256;

function upload(device: Device, values: number[], shape = [values.length], rowStride?: number): View {
  const buffer = device.allocate('f32', 2 * OFFSET + 4 * values.length);
  device.write(buffer, OFFSET, new Uint8Array(Float32Array.from(values).buffer));
  return { buffer, dtype: 'f32', shape, offset: OFFSET, rowStride };
}

async function download(device: Device, { buffer, shape }: View): Promise<number[]> {
  return [...new Float32Array((await device.read(buffer, OFFSET, 4 * shape[0])).buffer)];
}

function call(op: string, operands: Record<string, View>, more: Partial<Call> = {}): Call {
  return { op, operands, params: {}, writes: ['y'], ...more };
}

async function runOnce(device: Device, ...calls: Call[]): Promise<void> {
  await device.run(await device.prepare({ calls }));
}

const pause = () => new Promise((resolve) => setTimeout(resolve, 1));

describe('what a kernel gets', () => {
  test('arrays of exact length at the offset, its params, and strides', async () => {
    const kernel = vi.fn();
    const device = await createHostDevice({ name: 'spy', ops: { op: kernel } });
    const x = upload(device, [1, 2, 0, 3, 4, 0], [2, 2], 3);
    await runOnce(device, call('op', { x, y: upload(device, [5, 6]) }, { params: { eps: 0.5 } }));
    const [operands, params, context] = kernel.mock.calls[0];
    expect(operands).toEqual({ x: Float32Array.of(1, 2, 0, 3, 4, 0), y: Float32Array.of(5, 6) });
    expect(operands.y.byteOffset).toBe(OFFSET);
    expect(params).toEqual({ eps: 0.5 });
    expect(context).toEqual({ strides: { x: [3, 1], y: [1] } });
  });

  test('varying params from each run, which must give them', async () => {
    const seen = [];
    const device = await createHostDevice({ name: 'spy', ops: { op: (_, { cache_len }) => seen.push(cache_len) } });
    const calls = [
      call('op', {}, { params: { cache_len: 0 }, varying: ['cache_len'] }),
      call('op', {}, { params: { cache_len: 9 } }),
    ];
    const program = await device.prepare({ calls });
    await device.run(program, { cache_len: 3 });
    await device.run(program, { cache_len: 4 });
    expect(seen).toEqual([3, 9, 4, 9]);
    await expect(device.run(program)).rejects.toThrow('needs the variable cache_len');
  });

  test('weights packed once, until their buffer is written again', async () => {
    const pack = vi.fn(async (weights) => weights.reverse());
    const device = await createHostDevice({
      name: 'packer',
      ops: { op: { pack, run: ({ y }, _, { packed }) => y.set(packed) } },
    });
    const [w, y] = [upload(device, [1, 2]), upload(device, [0, 0])];
    await runOnce(device, call('op', { w, y }), call('op', { w, y }));
    await runOnce(device, call('op', { w, y }));
    expect(pack).toHaveBeenCalledTimes(1);
    expect([await download(device, w), await download(device, y)]).toEqual([
      [1, 2],
      [2, 1],
    ]);
    device.write(w.buffer, OFFSET, new Uint8Array(Float32Array.of(7).buffer));
    await runOnce(device, call('op', { w, y }));
    expect(await download(device, y)).toEqual([2, 7]);
  });

  test('a bindable kernel is bound once for a call, and still works when another kernel wraps it', async () => {
    const bind = vi.fn(
      ({ y }) =>
        () =>
          y[0]++,
    );
    const counter = bindable(bind);
    const device = await createHostDevice({
      name: 'bound',
      ops: { op: counter, wrapped: (...args) => counter(...args) },
    });
    const y = upload(device, [0]);
    const program = await device.prepare({ calls: [call('op', { y })] });
    await device.run(program);
    await device.run(program);
    expect(bind).toHaveBeenCalledTimes(1);
    await runOnce(device, call('wrapped', { y }));
    expect(await download(device, y)).toEqual([3]);
  });
});

describe('the order of commands', () => {
  const ops = {
    async slowDouble({ y }) {
      await pause();
      y[0] *= 2;
    },
    increment: ({ y }) => y[0]++,
    async fails() {
      throw new Error('no luck');
    },
  };

  test('later calls and commands wait for an asynchronous kernel', async () => {
    const device = await createHostDevice({ name: 'slow', ops });
    const y = upload(device, [3]);
    const program = await device.prepare({ calls: [call('slowDouble', { y }), call('increment', { y })] });
    const first = [device.run(program), download(device, y)];
    device.write(y.buffer, OFFSET, new Uint8Array(Float32Array.of(10).buffer));
    const second = [device.run(program), download(device, y)];
    expect(await Promise.all([...first, ...second])).toEqual([undefined, [7], undefined, [21]]);
  });

  test('a failure rejects one promise, and the device goes on', async () => {
    const device = await createHostDevice({ name: 'slow', ops });
    const y = upload(device, [3]);
    await expect(runOnce(device, call('fails', { y }), call('increment', { y }))).rejects.toThrow('no luck');
    device.write(y.buffer, 4096, new Uint8Array(4));
    await expect(download(device, y)).rejects.toThrow('outside a buffer');
    expect(await download(device, y)).toEqual([3]);
  });

  test('a prepared program keeps a released buffer', async () => {
    const device = await createHostDevice({ name: 'copier', ops: { op: ({ x, y }) => y.set(x) } });
    const [x, y] = [upload(device, [8]), upload(device, [0])];
    const program = await device.prepare({ calls: [call('op', { x, y })] });
    device.release(x.buffer);
    await device.run(program);
    expect(await download(device, y)).toEqual([8]);
    await expect(download(device, x)).rejects.toThrow('there is no buffer');
    device.discard(program);
    await expect(device.run(program)).rejects.toThrow('there is no program');
  });

  test('setup comes first, and teardown once, after the last kernel', async () => {
    const events = [];
    const note = (event) => () => pause().then(() => events.push(event));
    const device = await createHostDevice({
      name: 'm',
      setup: note('setup'),
      teardown: note('teardown'),
      ops: { op: note('op') },
    });
    expect(events).toEqual(['setup']);
    const running = device.run(await device.prepare({ calls: [call('op', {})] }));
    await Promise.all([running, device.close(), device.close()]);
    expect(events).toEqual(['setup', 'op', 'teardown']);
    await expect(device.prepare({ calls: [] })).rejects.toThrow(DeviceLost);
  });

  test('a forced close does not wait for a kernel that hangs', async () => {
    const device = await createHostDevice({ name: 'stuck', ops: { op: () => new Promise(() => {}) } });
    void device.run(await device.prepare({ calls: [call('op', {})] }));
    await expect(device.close(true)).resolves.toBeUndefined();
  });
});
