import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { runCli, runForReport, tempFolder } from './support/cli.ts';
import { casesWithRows, matvecModule, matvecSource } from './support/modules.ts';
import { findPython } from './support/toolchains.ts';

const ONE_CASE = casesWithRows(2);
const FEW = ['--level', 'quick', '--cases', '0'];
const REFUSES = `export default { name: 'mine', ops: { ${matvecSource()}, silu_mul: { supports: () => 'never', run() {} } } };`;

test.each([
  ['a module whose setup throws', './broken.js', 3],
  ['a client that dies before its hello', 'exec:exit 1', 3],
  ['a module that says what the machine lacks', './lacking.js', 0],
])('beside a backend that passes, %s (%s) is status %i, in the gate too', async (_title, backend, status) => {
  const cwd = tempFolder({
    'broken.js': matvecModule('', 'setup() { null.x; }'),
    'lacking.js': `import { BackendAbsent } from 'opdiff'; ${matvecModule('', `setup() { throw new BackendAbsent('no NPU'); }`)}`,
  });
  const flags = ['--backend', 'cpu', '--backend', backend, '--json', 'run.json', '--junit', 'run.xml'];
  expect(await runCli(['run', ...ONE_CASE, ...flags], { cwd })).toMatchObject({ status });
  expect(readFileSync(join(cwd, 'run.xml'), 'utf8').includes('<failure')).toBe(status !== 0);
  expect(await runCli(['report', 'run.json', '--update'], { cwd })).toMatchObject({ status });
});

test('a kernel for which the machine lacks something is a skip, and status 3 under --require', async () => {
  const lacks = `supports() { throw Object.assign(new Error('no subgroups'), { name: 'BackendAbsent' }); }`;
  const cwd = tempFolder({ 'k.js': REFUSES.replace(`supports: () => 'never'`, lacks) });
  const run = (...args) => runCli(['run', 'matvec', 'silu_mul', '--backend', './k.js', ...FEW, ...args], { cwd });
  expect(await run()).toMatchObject({ status: 0, stdout: expect.stringContaining('no subgroups') });
  expect(await run('--require')).toMatchObject({ status: 3 });
});

test('a kernel that takes no case is status 3 in a whole run and in merged shards, and in no part of one', async () => {
  const cwd = tempFolder({ 'k.js': REFUSES });
  const run = (...args) => runCli(['run', '--backend', './k.js', ...FEW, ...args], { cwd });
  const unchecked = { status: 3, stdout: expect.stringMatching(/unchecked: silu_mul on mine: .*\(never\)/s) };
  expect(await run('matvec', 'silu_mul')).toMatchObject(unchecked);
  expect(await run(...ONE_CASE, '--case', 'silu_mul')).toMatchObject({ status: 0 });
  for (const index of [1, 2]) {
    const shard = await run('matvec', 'silu_mul', '--shard', `${index}/2`, '--json', `${index}.json`);
    expect(shard).toMatchObject({ status: 0, stdout: expect.not.stringContaining('unchecked') });
  }
  expect(await runCli(['report', '1.json', '2.json'], { cwd })).toMatchObject(unchecked);
});

test.each([[['model', 'qwen3-tiny', '--layers', '0']], [['contracts', 'qwen3-tiny', '--contract', 'device_greedy']]])(
  '%j --fill is status 3 for the backend none of whose kernels ran',
  async (command) => {
    const idle = matvecModule('', `supports: () => 'never'`).replace('mine', 'idle');
    const cwd = tempFolder({ 'busy.js': matvecModule(), 'idle.js': idle });
    const backends = ['--backend', './busy.js', '--backend', './idle.js'];
    const { status, report } = await runForReport([...command, '--fill', ...backends], { cwd });
    expect(report.notes.filter(({ kind }) => kind === 'unchecked')).toMatchObject([{ backend: 'idle' }]);
    expect([status, report.summary.fail]).toEqual([3, 0]);
  },
);

const python = findPython();

describe.skipIf(!python)('a Python client', () => {
  const runClient = (body, ...args) => {
    const cwd = tempFolder({ 'k.py': `import ctypes, numpy as np, opdiff_client as client\n${body}` });
    return runForReport(['run', '--backend', `exec:${python} k.py`, ...args], { cwd });
  };

  test('may say what the machine lacks', async () => {
    const { report } = await runClient(`client.absent("no CUDA")`, ...ONE_CASE);
    expect(report.backends).toEqual([{ name: expect.any(String), source: expect.any(String), absent: 'no CUDA' }]);
  });

  test('may declare params, and fails if its kernel changes an input', async () => {
    const { report } = await runClient(
      `backend = client.Backend()
@backend.op(params={"cols": [23, 37], "rows": lambda p: p.cols + 100})
def matvec(t, p):
    t.y = t.w.astype("f8") @ t.x
    if p.cols == 37: ctypes.memset(t.x.ctypes.data, 1, 4)
def lacks(p): raise client.BackendAbsent("no tensor cores")
backend.op(lambda t, p: None, name="silu_mul", supports=lacks)
backend.serve()`,
      ...['matvec', 'silu_mul', ...FEW],
    );
    const ran = report.results.filter(({ status }) => status !== 'skip');
    expect(new Set(ran.map((result) => `${/rows=\d+,cols=\d+/.exec(result.case)} ${result.reason}`))).toEqual(
      new Set(['rows=123,cols=23 undefined', 'rows=137,cols=37 changed the input x[0]']),
    );
    expect(report.notes.filter(({ kind }) => kind === 'unchecked')).toEqual([]);
  });
});

test('a process that dies in supports is a broken backend, with no stack', async () => {
  const cwd = tempFolder({ 'k.js': matvecModule('', 'supports: () => process.exit(9)') });
  const { status, report } = await runForReport(['run', 'matvec', '--backend', './k.js'], { cwd });
  expect(status).toBe(3);
  expect(report.backends).toMatchObject([{ broken: true, absent: expect.stringContaining('supports() of matvec') }]);
});

test('a teardown that throws gets a note', async () => {
  const cwd = tempFolder({ 'k.js': matvecModule('', `teardown() { throw new Error('still mapped'); }`) });
  const run = await runCli(['run', ...ONE_CASE, '--backend', './k.js'], { cwd });
  expect(run).toMatchObject({ status: 0, stdout: expect.stringMatching(/NOTE .*teardown\(\) failed:.*still mapped/s) });
});

test('a setup that works only once is named, and makes no race of a wrong kernel', async () => {
  const setup = `setup() { mkdirSync('lock'); }`;
  const source = `import { mkdirSync } from 'node:fs'; export default { ${setup}, ops: { matvec({ y }) { y.fill(7); } } };`;
  const cwd = tempFolder({ 'k.js': source });
  const { status, report } = await runForReport(['run', ...ONE_CASE, '--backend', './k.js'], { cwd });
  expect([status, report.findings.length]).toEqual([1, 1]);
  expect(report.findings[0].diagnosis ?? '').not.toContain('race');
  expect(report.notes).toMatchObject([{ kind: 'hook failed', text: expect.stringContaining('did not start again') }]);
});
