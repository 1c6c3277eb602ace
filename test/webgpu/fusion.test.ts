import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { callOf, contents, startDevice, vector } from './support.ts';

const MATVEC = 'matvec:rows=5,cols=5';
const ADD = 'elementwise:rows=1,cols=5';
/** Row r of the matrix picks input r + 1, so a row that runs early would spoil the input of a later one. */
const ROTATION = Array.from({ length: 25 }, (_, i) => Number(i % 5 === (Math.floor(i / 5) + 1) % 5));

describe.each(['solo', 'barriers'] as const)('with %s teams', (teamwork) => {
  async function bench() {
    const device = await startDevice(undefined, { teamwork });
    const zeros = () => vector(device, [0, 0, 0, 0, 0]);
    const w = { ...vector(device, ROTATION), shape: [5, 5] };
    const dispatch = vi.spyOn(GPUComputePassEncoder.prototype, 'dispatchWorkgroups');
    onTestFinished(() => dispatch.mockRestore());
    const run = async (calls, ...outputs) => {
      await device.run(await device.prepare({ calls }));
      const values = await Promise.all(outputs.map((output) => contents(device, output)));
      return { values, dispatches: dispatch.mock.calls.length };
    };
    return { device, run, w, x: vector(device, [1, 2, 3, 4, 5]), y: zeros(), z: zeros() };
  }

  test('a product and the sum after it are one dispatch, which stores both', async () => {
    const { run, w, x, y, z } = await bench();
    expect(await run([callOf(MATVEC, { w, x, y }), callOf(ADD, { a: x, b: y, y: z })], y, z)).toEqual({
      values: [
        [2, 3, 4, 5, 1],
        [3, 5, 7, 9, 6],
      ],
      dispatches: 1,
    });
  });

  test("a sum that overwrites the product's input waits for the whole product", async () => {
    const { run, w, x, y } = await bench();
    const calls = [callOf(MATVEC, { w, x, y }), callOf(ADD, { a: y, b: y, y: x })];
    expect(await run(calls, x)).toEqual({ values: [[4, 6, 8, 10, 2]], dispatches: 2 });
  });

  test('so does a sum that broadcasts the product', async () => {
    const { device, run, w, x, y } = await bench();
    const [a, z] = [1, 0].map((value) => ({ ...vector(device, Array(10).fill(value)), shape: [2, 5] }));
    const calls = [callOf(MATVEC, { w, x, y }), callOf('elementwise:rows=2,cols=5,broadcast=row', { a, b: y, y: z })];
    expect(await run(calls, z)).toEqual({ values: [[3, 4, 5, 6, 2, 3, 4, 5, 6, 2]], dispatches: 2 });
  });

  test('a convolution and its activation are one dispatch, and the state moves on', async () => {
    const { device, run, x, y, z } = await bench();
    const weight = { ...vector(device, Array(10).fill(100)), shape: [5, 2] };
    const state = vector(device, [1, 1, 1, 1, -9]);
    const convolution = callOf('short_conv:tokens=1,channels=5,width=2', { x, weight, state, y });
    const calls = [{ ...convolution, writes: ['y', 'state'] }, callOf('activation:count=5,curve=silu', { x: y, y: z })];
    const { values, dispatches } = await run(calls, z, state);
    // So far from zero, silu is max(x, 0).
    expect(values[0]).toEqual([200, 300, 400, 500, 0].map((value) => expect.closeTo(value, 3)));
    expect([values[1], dispatches]).toEqual([[1, 2, 3, 4, 5], 1]);
  });
});
