// A user's op that has a built-in op's name. Theirs here is `silu_mul`, as y = x + 1: blocks and models call ours.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cpuBackend } from '@opdiff/backends/cpu/index';
import { run } from 'opdiff';
import { describe, expect, test } from 'vitest';
import example from '../../examples/own-op/kernels.ts';
import { QuickGelu } from '../../examples/own-op/quick-gelu.ts';
import { runCli, runForReport, tempFolder } from '../support/cli.ts';

const SPEC = `import { draw, OpSpec, param, valuesOf } from 'opdiff';
const shape = ({ n }) => ({ n });
export class Mine extends OpSpec {
  name = 'silu_mul';
  formula = 'y = x + 1';
  params = { n: param.size('elements', { default: 5, drawUpTo: 9 }) };
  operands = { x: { access: 'read', type: 'f32', shape }, y: { access: 'write', type: 'f32', shape } };
  families = { whole: { draw: () => ({ x: draw.integers(1, 9) }) } };
  cases = [1, 2, 7, 8].map((n) => ({ why: 'small', n }));
  reference = ({ x }) => ({ y: { value: valuesOf(x).map((each) => each + 1) } });
}`;
const kernel = (last = 'n') => `silu_mul({ x, y }, { n }) { for (let i = 0; i < ${last}; i++) y[i] = x[i] + 1; }`;
const backend = (name: string, last?: string) =>
  `import { Mine } from './spec.js';\nexport default { name: '${name}', specs: [Mine], ops: { ${kernel(last)} } };`;
const FILES = {
  'spec.js': SPEC,
  'mine.js': backend('mine'),
  'plain.js': `export default { ops: { ${kernel()} } };`,
  'usual.js': `export default { ops: { silu_mul({ gate }) { gate[0]; } } };`,
};
const REPLACED = 'its kernel is for the built-in silu_mul, which your own op replaces in this run';

async function outcomes(...args: string[]) {
  const { status, report } = await runForReport(args, { cwd: tempFolder(FILES) });
  return { status, seen: [...new Set(report.results.map((each) => `${each.backend}: ${each.reason ?? each.status}`))] };
}

describe('run', () => {
  test("judges a backend's kernel by the spec that it brings, and skips kernels for the built-in op", async () => {
    const backends = ['./mine.js', './usual.js', 'cpu'].flatMap((source) => ['--backend', source]);
    const { status, seen } = await outcomes('run', 'silu_mul', ...backends);
    expect(seen.sort()).toEqual([`cpu: ${REPLACED}`, 'mine: pass', `usual: ${REPLACED}`]);
    expect(status).toBe(0);
  });

  test("gives an op module's spec to every module", async () => {
    const flags = ['--op-module', './spec.js', '--backend', './plain.js', '--backend', 'cpu'];
    const { seen } = await outcomes('run', '--case', 'silu_mul:n=3', ...flags);
    expect(seen).toEqual(['plain: pass', `cpu: ${REPLACED}`]);
  });
});

test('a model never calls the kernel, and says why', async () => {
  const model = ['model', 'qwen3-tiny', '--prompt-length', '2', '--layers', '0', '--backend', './mine.js'];
  expect((await outcomes(...model)).seen).toEqual([expect.stringContaining('its silu_mul is an op of your own')]);
  const { status, report } = await runForReport([...model, '--fill'], { cwd: tempFolder(FILES) });
  expect(report.summary).toMatchObject({ fail: 0, error: 0 });
  expect(report.notes).toContainEqual(expect.objectContaining({ kind: 'unchecked' }));
  expect(status).toBe(3);
});

test('a block never calls it either, in the library', async () => {
  const spec = Object.assign(new QuickGelu(), { name: 'short_conv' });
  const ops = { ...cpuBackend.ops, short_conv: example.ops.quick_gelu };
  const backends = [{ name: 'mine', specs: [spec], ops }];
  const { results } = await run({ backends, cases: ['short_conv:count=3', 'lfm2_conv_block'] });
  expect(results.map(({ status, reason }) => reason ?? status)).toEqual([
    'pass',
    'its short_conv is an op of your own, and cannot run calls of the built-in op of that name',
  ]);
});

test('list, mutants and bench know it', async () => {
  const cwd = tempFolder(FILES);
  expect((await runCli(['list', '--backend', './mine.js'], { cwd })).stdout).toMatch(/silu_mul +\(x\) → y\n/);
  expect((await runCli(['list', 'silu_mul', '--op-module', './spec.js'], { cwd })).stdout).toContain('y = x + 1');
  await runCli(['mutants', 'silu_mul', '--backend', './mine.js', '--json', 'scores.json'], { cwd });
  const { faults, honest } = JSON.parse(readFileSync(join(cwd, 'scores.json'), 'utf8'));
  expect(faults).toContainEqual(expect.objectContaining({ caught: true }));
  expect(honest).toEqual([]);
  const bench = [
    'bench',
    '--case',
    'silu_mul:n=3',
    '--working-set',
    '1K',
    '--backend',
    './mine.js',
    '--json',
    'b.json',
  ];
  await runCli(bench, { cwd });
  expect(JSON.parse(readFileSync(join(cwd, 'b.json'), 'utf8')).results).toMatchObject([{ status: 'pass' }]);
});

test("the gate and report read its known failures by the user's params, and list reads the config", async () => {
  const config = { backends: ['./short.js'], suites: ['op'], ops: ['silu_mul'] };
  const files = { 'spec.js': SPEC, 'short.js': backend('short', 'Math.min(n, 4)') };
  const cwd = tempFolder({ ...files, 'opdiff.config.json': JSON.stringify(config) });
  expect(await runCli(['gate', '--update'], { cwd })).toMatchObject({ status: 0 });
  expect(await runCli(['gate', '--json', 'run.json'], { cwd })).toMatchObject({ status: 0 });
  expect(await runCli(['report', 'run.json'], { cwd })).toMatchObject({ status: 0 });
  expect((await runCli(['list', 'silu_mul'], { cwd })).stdout).toContain('y = x + 1');

  const failures = [{ backend: 'short', op: 'silu_mul', when: 'count>4', reason: 'of the built-in op' }];
  writeFileSync(join(cwd, 'opdiff.expectations.json'), JSON.stringify({ schema: 1, failures }));
  const { status, stderr } = await runCli(['gate'], { cwd });
  expect([status, stderr]).toEqual([2, expect.stringContaining('unknown param "count" of silu_mul')]);
});
