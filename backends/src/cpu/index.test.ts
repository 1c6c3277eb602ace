import { getHeapStatistics } from 'node:v8';
import { type Case, repairedCase } from '@opdiff/harness/case';
import type { Call, Device } from '@opdiff/harness/device';
import { QUANT_TYPES } from '@opdiff/harness/dtype';
import { FULL_PRECISION } from '@opdiff/harness/precision';
import { type DrawnCase, drawCase } from '@opdiff/harness/trial/draw';
import { judge } from '@opdiff/harness/trial/judge';
import { unpack } from '@opdiff/harness/trial/memory';
import { ALL_OPS } from '@opdiff/ops/index';
import { expect, test } from 'vitest';
import { createHostDevice } from '../host/device.ts';
import { cpuBackend } from './index.ts';

const specs = ALL_OPS.filter(({ name }) => name in cpuBackend.ops);

function callOf(device: Device, drawn: DrawnCase): Call {
  const views = drawn.operands.map(({ name, image, dtype, shape, offset, rowStride }) => {
    const buffer = device.allocate(dtype, image.length);
    device.write(buffer, 0, image);
    return [name, { buffer, dtype, shape, offset, rowStride }];
  });
  const writes = drawn.outputs.map(({ name }) => name);
  return { op: drawn.spec.name, params: drawn.params, operands: Object.fromEntries(views), writes };
}

test.each(specs.filter(({ params }) => 'cache_len' in params))(
  '$name reads cache_len afresh on each run',
  async (spec) => {
    const device = await createHostDevice(cpuBackend);
    const drawn = drawCase(repairedCase(spec, { cache_len: 5 }), 0);
    const call = callOf(device, drawn);
    const program = await device.prepare({
      calls: [{ ...call, params: { ...call.params, cache_len: 0 }, varying: ['cache_len'] }],
    });
    await device.run(program, { cache_len: 5 });
    const outputs = {};
    for (const output of drawn.outputs) {
      outputs[output.name] = unpack(
        output,
        await device.read(call.operands[output.name].buffer, 0, output.image.length),
      );
    }
    expect(judge(outputs, drawn.expected(drawn.arithmetic(FULL_PRECISION, false))).wrong).toBe(0);
  },
);

/** Each op in f32, in f16 on padded rows, and with each value of its own choices; matvec in every quant type. */
function everyPath(): Case[] {
  const narrow = { act_type: 'f16', cache_type: 'bf16', w_type: 'f16', to_type: 'f16', strided: true };
  const small = { rows: 3, cols: 9, count: 9, head_dim: 8 };
  const cases = specs.flatMap((spec) => {
    const choices = Object.entries(spec.params).flatMap(([name, param]) =>
      param.kind === 'choice' ? param.values.slice(1).map((value) => ({ [name]: value })) : [],
    );
    const quants = spec.name === 'matvec' ? QUANT_TYPES.map((w_type) => ({ w_type })) : [];
    return [{}, narrow, ...choices, ...quants].map((params) => repairedCase(spec, { ...small, ...params }));
  });
  return cases.filter(Boolean);
}

const RUNS_A_WINDOW = 20;

/** Heap bytes for each run, in the least of some windows. It stops early at `enough`. */
function leastHeapGrowth(device: Device, program: number, windows: number, enough: number): number {
  let least = Infinity;
  for (let window = 0; window < windows && least > enough; window++) {
    const before = getHeapStatistics().used_heap_size;
    for (let run = 0; run < RUNS_A_WINDOW; run++) void device.run(program);
    const grown = (getHeapStatistics().used_heap_size - before) / RUNS_A_WINDOW;
    // A collection within the window makes its figure meaningless.
    if (grown >= 0) least = Math.min(least, grown);
  }
  return least;
}

test('once compiled, a run of every kernel allocates no more than a run of none', async () => {
  const device = await createHostDevice(cpuBackend);
  const calls = everyPath().map((testCase) => callOf(device, drawCase(testCase, 0)));
  const floor = leastHeapGrowth(device, await device.prepare({ calls: [] }), 5, 0);
  expect(floor).toBeLessThan(512);
  expect(leastHeapGrowth(device, await device.prepare({ calls }), 1000, floor)).toBeLessThanOrEqual(floor);
});
