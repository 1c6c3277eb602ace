import 'opdiff/vitest';
import { meterGpuDevice } from 'opdiff';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { QuickGelu } from '../../examples/own-op/quick-gelu.ts';

describe('toConformTo', () => {
  const call = { params: { rows: 2, cols: 2 }, inputs: { w: [1, 2, 3, 4], x: Float32Array.of(5, 6) } };

  test('takes outputs bare or by name', () => {
    expect(Float32Array.of(17, 39)).toConformTo('matvec', call);
    expect({ y: [17, 39] }).toConformTo('matvec', call);
    expect([17, 39.001]).not.toConformTo('matvec', call);
    expect([17, Number.NaN]).not.toConformTo('matvec', call);
  });

  test('names the element that is wrong', () => {
    expect(() => expect([17, 40]).toConformTo('matvec', call)).toThrow(
      /conform to matvec:rows=2,cols=2\ny\[1\]: got 40, expected 39, allowed ±/,
    );
  });

  test('allows for a declared precision', () => {
    const thirds = { params: { rows: 1, cols: 1 }, inputs: { w: [1 / 3], x: [3] } };
    const nearestF16Times3 = [0.333251953125 * 3];
    expect(nearestF16Times3).not.toConformTo('matvec', thirds);
    expect(nearestF16Times3).toConformTo('matvec', { ...thirds, precision: { operands: 'f16' } });
  });

  test('takes f16 as bits, optional operands as they come, and ops of your own', () => {
    const two = Uint16Array.of(0x4000);
    expect([6]).toConformTo('matvec', { params: { rows: 1, cols: 1, w_type: 'f16' }, inputs: { w: two, x: [3] } });
    const params = { rows: 1, cols: 1, eps: 5 };
    expect([2 / 3]).toConformTo('rms_norm', { params, inputs: { x: [2] } });
    expect([2]).toConformTo('rms_norm', { params, inputs: { x: [2], weight: [3] } });
    expect([0.75]).toConformTo(QuickGelu, { params: { count: 1, slope: Math.log(3) }, inputs: { x: [1] } });
  });

  test.each([
    [[17], call, /y has length 1, and \[rows=2\] needs 2/],
    [undefined, call, /y is missing/],
    [Uint16Array.of(17, 39), call, /y must be a Float32Array/],
    [[17, 39], { ...call, params: { rows: 2, col: 2 } }, /unknown param "col"/],
    [[17, 39], { ...call, inputs: { w: call.inputs.w } }, /x is missing/],
    [[17, 39], { ...call, precison: {} }, /Did you mean "precision"/],
    [[0], { params: { rows: 1, cols: 3 }, inputs: { w: [1e9, 0.1, -1e9], x: [0.3, 0.3, 0.3] } }, /no evidence/],
  ])('a misuse fails under .not as well: %#', (outputs, given, message) => {
    expect(() => expect(outputs).not.toConformTo('matvec', given)).toThrow(message);
  });
});

describe('toStayWithinBudget', () => {
  let device: GPUDevice;
  const allocate = () => device.createBuffer({ size: 64, usage: GPUBufferUsage.STORAGE });

  beforeAll(async () => {
    device = await (await navigator.gpu.requestAdapter()).requestDevice();
  });

  test('counts what the function does, and says where', async () => {
    await expect(allocate).toStayWithinBudget(device, { allocations: 1, readbacks: 0 });
    await expect(expect(allocate).toStayWithinBudget(device, { allocated_bytes: 63 })).rejects.toThrow(
      /allocated_bytes: 64, with a budget of 63\n {2}from .*matchers\.test\.ts:\d+/,
    );
    await expect(() => Promise.resolve().then(allocate)).not.toStayWithinBudget(device, { allocations: 0 });
  });

  test('takes a meter, which knows of earlier buffers', async () => {
    const meter = meterGpuDevice(device);
    onTestFinished(() => meter.stop());
    const earlier = allocate();
    await expect(() => earlier.destroy()).toStayWithinBudget(meter, { live_bytes: -64 });
  });

  test('refuses a budget that could not fail', async () => {
    await expect(expect(allocate).toStayWithinBudget(device, {})).rejects.toThrow(/the budget is empty/);
    await expect(expect(allocate).toStayWithinBudget(device, { readback: 0 })).rejects.toThrow(/"readbacks"/);
    await expect(expect(allocate()).toStayWithinBudget(device, { readbacks: 0 })).rejects.toThrow(/a function/);
  });
});
