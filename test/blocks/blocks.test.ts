import { cpuBackend } from '@opdiff/backends/cpu/index';
import { createHostDevice } from '@opdiff/backends/host/device';
import { fillModule } from '@opdiff/backends/kernel-table';
import { validateModule } from '@opdiff/backends/validate-module';
import { webgpuBackend } from '@opdiff/backends/webgpu/index';
import { meterGpuDevice } from '@opdiff/contracts/meter/webgpu';
import { makeCase } from '@opdiff/harness/case';
import { faultContextOf } from '@opdiff/harness/diagnose/fault-context';
import { F32_ARITHMETIC } from '@opdiff/harness/precision';
import { ProgramDevice } from '@opdiff/harness/program/program-device';
import { checkOps } from '@opdiff/harness/run/op-suite';
import { tensorOfValues } from '@opdiff/harness/tensor';
import { drawCase } from '@opdiff/harness/trial/draw';
import { execute } from '@opdiff/harness/trial/execute';
import { judge } from '@opdiff/harness/trial/judge';
import { BlockSpec } from '@opdiff/ops/blocks/block-spec';
import { ALL_OPS, OPS } from '@opdiff/ops/index';
import { describe, expect, test } from 'vitest';
import { startDevice } from '../webgpu/support.ts';
import { convKernel } from './conv-kernel.ts';
import { honestKernel } from './honest-kernel.ts';

const FULL = process.env.OPDIFF_FULL === '1';
const { lfm2_conv_block: conv, deepseek_v4_attention: deepseek } = OPS;

function check(module, spec = conv, options = {}) {
  const backends = [{ source: './mine.ts', name: module.name, start: () => createHostDevice(module) }];
  const size = FULL ? {} : { level: 'quick', maxWork: 2 ** 16 };
  return checkOps({ specs: [spec], backends, randomCases: 3, ...size, ...options });
}

const distinct = (results, key) => [...new Set(results.map((result) => result[key]))];

function oneKernel(options, stages = [false, true]) {
  const ops = { lfm2_conv_block: { accepts: { stages }, run: convKernel(options) } };
  return validateModule({ name: 'mine', ops }, './mine.ts', ALL_OPS);
}

describe.each(ALL_OPS.filter((spec) => spec instanceof BlockSpec))('$name', (spec) => {
  test('passes as a program on the cpu backend, with and without stages', async () => {
    const { results } = await check(cpuBackend, spec);
    expect(distinct(results, 'status')).toEqual(['pass']);
    expect(distinct(results, 'kernel')).toEqual(['program']);
    expect(new Set(results.map((result) => result.case.includes('stages=true'))).size).toBe(2);
  });

  test.each(spec.miswirings)('$name is caught at $stage', ({ name, stage }) => {
    const drawn = drawCase(makeCase(spec, { stages: true }), 0);
    const faulty = spec.faults
      .find((fault) => fault.name === name)
      .outputs(faultContextOf(drawn, F32_ARITHMETIC, undefined));
    const got = Object.fromEntries(
      drawn.outputs.map((output) => [
        output.name,
        tensorOfValues(output.dtype, output.shape, faulty[output.name].value),
      ]),
    );
    const { operand, wrong } = judge(got, drawn.expectedFor(got, F32_ARITHMETIC));
    expect([operand, wrong > 0]).toEqual([stage, true]);
  });
});

describe('a block as one kernel', () => {
  test.each([
    ['no stages', oneKernel({}, [false])],
    ['every stage', oneKernel({})],
    ['one stage', oneKernel({ supplies: ['conv'] })],
  ])('passes with %s', async (_, module) => {
    expect(distinct((await check(module)).results, 'status')).toEqual(['pass']);
  });

  test('has a known wiring fault named with its stage, even if it supplies none', async () => {
    const { findings } = await check(oneKernel({ gate: (c, value) => value / (1 + Math.exp(-c)) }, [false]));
    expect(findings).toMatchObject([
      { fault: 'gate-through-sigmoid', diagnosis: expect.stringMatching(/stage gated/) },
    ]);
  });

  test('has an unknown fault placed at the first stage that diverges', async () => {
    const { findings } = await check(oneKernel({ gate: (c, value) => c + value }));
    const atGated = expect.stringMatching(/the first stage that diverges is gated/);
    expect(findings).toMatchObject([{ reason: atGated, diagnosis: atGated }]);
  });

  test('fails with an eps of 1e-5 for 1e-6, though that moves a stage by under 1e-5', async () => {
    const cases = [makeCase(deepseek, { stages: true })];
    const resultWith = async (eps) => {
      const run = await honestKernel(deepseek, (params) => ({ ...params, eps }));
      const module = { name: 'mine', accepts: { stages: [true] }, ops: { deepseek_v4_attention: run } };
      return (await check(module, deepseek, { cases })).results[0];
    };
    expect(await resultWith(1e-6)).toMatchObject({ status: 'pass' });
    const { status, reason } = await resultWith(1e-5);
    expect([status, reason]).toEqual(['fail', expect.stringMatching(/diverges is qr .*relative L2 error [\d.]+e-6,/)]);
  });

  test('fails if it is wrong only when its stages are not collected', async () => {
    const [right, wrong] = [convKernel(), convKernel({ gate: (_, value) => value })];
    const run = (operands, params) => (params.stages ? right : wrong)(operands, params);
    const { results } = await check({
      name: 'mine',
      accepts: { stages: [false, true] },
      ops: { lfm2_conv_block: run },
    });
    const verdicts = new Set(results.map((result) => `${result.case.includes('stages=true')} ${result.status}`));
    expect([...verdicts].sort()).toEqual(['false fail', 'true pass']);
  });
});

describe('a backend with only some of the ops', () => {
  const subtracting = {
    name: 'mine',
    ops: { elementwise: ({ a, b, y }) => y.set(a.map((value, i) => value - b[i])) },
  };

  test('skips the block', async () => {
    expect((await check(subtracting)).results).toMatchObject([{ status: 'skip', reason: 'not implemented' }]);
  });

  test('runs it under --fill, and its wrong op diverges at the first stage that uses it', async () => {
    const cases = [makeCase(conv, { stages: true })];
    const { results } = await check(fillModule(subtracting, cpuBackend), conv, { cases });
    expect(results).toMatchObject([
      { status: 'fail', reason: expect.stringMatching(/first stage that diverges is bz/) },
    ]);
  });

  test('skips a block under --fill if it has none of its ops', async () => {
    const { results } = await check(fillModule(subtracting, cpuBackend), deepseek);
    expect(results).toMatchObject([{ status: 'skip', reason: 'not implemented' }]);
  });
});

test('on WebGPU, the nine calls of deepseek_v4_attention are one submission', async () => {
  const meters = [];
  const device = await startDevice(webgpuBackend, { onDevice: (raw) => void meters.push(meterGpuDevice(raw)) });
  const program = new ProgramDevice(device, deepseek);
  const word = device.allocate('f32', 4);
  const run = program.run.bind(program);
  const usages = [];
  // Work is submitted when something is read, so the run is counted with one read, and the others wait for it.
  program.run = async (id) => void usages.push(meters[0].measure(() => run(id).then(() => device.read(word, 0, 4))));
  for (const command of ['read', 'discard', 'release']) {
    const original = program[command].bind(program);
    program[command] = (...args) => usages[0].then(() => original(...args));
  }
  await execute(program, drawCase(makeCase(deepseek, { stages: true, w_type: 'f16' }), 0));
  const { counts } = await usages[0];
  expect(counts.submissions).toBe(1);
  expect(counts.dispatches).toBeGreaterThanOrEqual(9);
});
