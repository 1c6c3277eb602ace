import type { RemoteDevice } from '@opdiff/backends/remote/remote-device';
import { completeParams } from '@opdiff/harness/case';
import { findOp } from '@opdiff/harness/case-id';
import { DeviceLost } from '@opdiff/harness/errors';
import { ALL_OPS } from '@opdiff/ops/index';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { describeGolden } from '../support/golden.ts';
import { GOLDEN_TYPES, goldenQuants } from '../support/golden-quants.ts';
import { NOTHING, newCall, outputOf, readView, releaseAll, spentOn, startMeteredPage } from './support.ts';

let device: RemoteDevice;
beforeAll(async () => {
  device = await startMeteredPage('built-in');
});
afterAll(() => device?.close());

/** Far quicker than a deep comparison. */
function firstDifference(got: ArrayLike<number>, expected: ArrayLike<number>): number {
  expect(got.length).toBe(expected.length);
  return Array.prototype.findIndex.call(expected, (value, i) => value !== got[i]);
}

test('names its adapter, and says that it is software', () => {
  expect(device.info).toMatchObject({ kind: 'webgl', adapter: expect.stringContaining('SwiftShader'), software: true });
});

describeGolden("decodes quant blocks on the device to ggml's values", () => {
  test.each(GOLDEN_TYPES)('%s', async (w_type) => {
    const { blocks, values } = goldenQuants(w_type);
    const rows = values.length / 512;
    const ids = Int32Array.from({ length: rows }, (_, row) => row);
    const y = await outputOf(
      device,
      newCall(device, 'embedding', { w_type, tokens: rows, rows, cols: 512 }, { w: blocks, ids }),
    );
    // A device may flush a subnormal product.
    const flushed = (value: number) => (Math.abs(value) < 2 ** -126 ? 0 : value);
    expect(firstDifference(y.map(flushed), values.map(flushed))).toBe(-1);
  });
});

describe('keeps every bit', () => {
  test.each(['f16', 'bf16'])('of each %s value, through f32 and back', async (type) => {
    const count = 2 ** 16;
    const x = Uint16Array.from({ length: count }, (_, bits) => bits);
    const wide = await outputOf(device, newCall(device, 'cast', { count, from_type: type, to_type: 'f32' }, { x }));
    const known = type === 'f16' ? { 1: 2 ** -24, 31743: 65504, 49408: -2.5 } : { 1: 2 ** -133, 16256: 1, 49184: -2.5 };
    for (const [bits, value] of Object.entries(known)) expect(wide[Number(bits)]).toBe(value);
    const back = await outputOf(
      device,
      newCall(device, 'cast', { count, from_type: 'f32', to_type: type }, { x: wide }),
    );
    expect(firstDifference(back, x)).toBe(-1);
  });

  test('of a copy that crosses from one layer of a texture to the next', async () => {
    const count = 2 ** 22 + 4099;
    const x = Uint32Array.from({ length: count }, (_, i) => Math.imul(i, 0x9e3779b1));
    const y = await outputOf(device, newCall(device, 'cast', { count }, { x }));
    expect(firstDifference(new Uint32Array(y.buffer), x)).toBe(-1);
  });

  test('of rows scattered over two layers', async () => {
    const [cols, capacity] = [3, 1_400_000];
    const targets = Int32Array.of(capacity - 1, -1, Math.floor(2 ** 22 / cols), 0);
    const x = Float32Array.from({ length: 4 * cols }, (_, i) => i + 1);
    const cache = await outputOf(device, newCall(device, 'scatter_rows', { rows: 4, cols, capacity }, { x, targets }));
    const expected = new Float32Array(capacity * cols);
    for (const row of [0, 2, 3]) expected.set(x.subarray(row * cols, (row + 1) * cols), targets[row] * cols);
    expect(firstDifference(cache, expected)).toBe(-1);
  });
});

describe('keeps integers whole', () => {
  test.each([
    { cache_len: 91, expected: [0, 1, 2] },
    { cache_len: 2 ** 30 + 1, expected: [2, 3, 4] },
  ])('in $cache_len % 7', async ({ cache_len, expected }) => {
    const call = newCall(device, 'position_map', { tokens: 3, cache_len, mapping: 'ring', period: 7, base: 0 });
    expect([...(await outputOf(device, call))]).toEqual(expected);
  });

  test('in an index past 2²⁴', async () => {
    const [rows, cols] = [2 ** 19 + 2, 32];
    const quants = Array.from({ length: cols }, (_, i) => i + 1);
    const w = new Uint8Array(rows * 34);
    // The last block's scale is 1 in f16.
    w.set([0x00, 0x3c, ...quants], w.length - 34);
    const call = newCall(
      device,
      'embedding',
      { w_type: 'q8_0', tokens: 1, rows, cols },
      { w, ids: Int32Array.of(rows - 1) },
    );
    expect([...(await outputOf(device, call))]).toEqual(quants);
  });
});

test('refuses with a reason what no texture holds', async () => {
  const sizes = [{ cols: 1024 }, { cols: 4096 }, { cols: 4096, w_type: 'q4_k' }];
  const candidates = sizes.map((size) => completeParams(findOp('matvec', ALL_OPS), { rows: 248_320, ...size }));
  const answers = await device.support('matvec', undefined, candidates);
  const reasons = answers.map((answer) => ('reason' in answer ? answer.reason : undefined));
  expect(reasons).toEqual([undefined, 'w is too large for a WebGL texture, which ends just under 1 GiB', undefined]);
});

test('a read that the context drops in silence is a lost device, not zeros', async () => {
  const buffer = device.allocate('i32', 4);
  // The word with which a read marks its array is data like any other.
  const mark = new Uint8Array(Uint32Array.of(0x5ca1ab1e).buffer);
  device.write(buffer, 0, mark);
  expect([...(await device.read(buffer, 0, 4))]).toEqual([...mark]);
  await device.task('dropReads', true);
  await expect(device.read(buffer, 0, 4)).rejects.toThrow(DeviceLost);
  await device.task('dropReads', false);
  device.release(buffer);
});

describe('in a steady state', () => {
  const CAPACITY = 40;

  /** Appends a value of 6 under a zero key, and attends: the mean of the values so far. */
  function decodeStep() {
    const sizes = { kv_heads: 1, head_dim: 1, capacity: CAPACITY, cache_len: 0 };
    const append = newCall(
      device,
      'kv_cache_append_head_major',
      { ...sizes, new_tokens: 1 },
      { new_v: Float32Array.of(6) },
    );
    const own = newCall(device, 'attention', { ...sizes, tokens: 1, heads: 1 });
    const { cache_k, cache_v } = append.operands;
    const calls = [append, { ...own, operands: { ...own.operands, cache_k, cache_v } }];
    const program = { calls: calls.map((call) => ({ ...call, varying: ['cache_len'] })) };
    return { program, y: own.operands.y, release: () => releaseAll(device, append, own) };
  }

  test('a run creates and reads nothing, and follows its variables', async () => {
    const { program, y, release } = decodeStep();
    const id = await device.prepare(program);
    const spent = await spentOn(device, async () => {
      for (let cache_len = 0; cache_len < CAPACITY; cache_len += 3) await device.run(id, { cache_len });
    });
    expect(spent).toEqual(NOTHING);
    expect((await readView(device, y))[0]).toBeCloseTo((6 * 14) / CAPACITY, 5);
    device.discard(id);
    release();
  });

  test('a program keeps its buffers until it is discarded, and then nothing is left', async () => {
    const spent = await spentOn(device, async () => {
      const call = newCall(device, 'cast', { count: 2 }, { x: Float32Array.of(3, 4) });
      const step = decodeStep();
      const id = await device.prepare({ calls: [...step.program.calls, call] });
      device.release(call.operands.x.buffer);
      step.release();
      await device.run(id, { cache_len: 0 });
      device.discard(id);
      expect([...(await readView(device, call.operands.y))]).toEqual([3, 4]);
      device.release(call.operands.y.buffer);
    });
    expect(spent.createTexture).toBeGreaterThan(0);
    expect(spent.live).toBe(0);
  });

  test.each([97, 65_536, 151_936, 248_320])('one call reads %i logits, or just one of them', async (count) => {
    const buffer = device.allocate('f32', 4 * count);
    const read = (offset: number, length: number) => spentOn(device, () => device.read(buffer, offset, length));
    expect(await read(0, 4 * count)).toEqual({ ...NOTHING, readPixels: 1, bytesRead: 4 * count });
    expect(await read(256, 4)).toEqual({ ...NOTHING, readPixels: 1, bytesRead: 4 });
    device.release(buffer);
  });
});
