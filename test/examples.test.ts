import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, runForReport, runProgram } from './support/cli.ts';

function runExample(file: string, ops: string[]) {
  return runForReport(['run', ...ops, '--backend', `examples/${file}`, '--require']);
}

test.each([
  ['host/kernels.ts', ['matvec', 'softmax']],
  ['wgsl/kernels.ts', ['softmax']],
])('examples/%s passes', async (file, ops) => {
  const { status, stdout, report } = await runExample(file, ops);
  expect(report.summary, stdout).toMatchObject({ fail: 0, error: 0, skip: 0 });
  expect(status).toBe(0);
});

test.each([
  ['host/buggy.ts', 'matvec', /last partial block/],
  ['wgsl/buggy.ts', 'softmax', /max/],
])('the bug of examples/%s is one finding, with its cause', async (file, op, cause) => {
  const { status, report } = await runExample(file, [op]);
  expect(report.findings).toMatchObject([{ name: op, status: 'fail', diagnosis: expect.stringMatching(cause) }]);
  expect(status).toBe(1);
});

test("TensorFlow.js's own kernels pass", async () => {
  const cwd = join(ROOT, 'examples/tensorflow');
  if (!existsSync(join(cwd, 'node_modules'))) {
    const install = await runProgram('npm', ['ci', '--no-audit', '--no-fund'], { cwd });
    expect(install.status, install.stderr).toBe(0);
  }
  const { status, stdout, report } = await runExample('tensorflow/cpu.ts', ['matvec', 'matmul', 'softmax', 'argmax']);
  expect(report.summary, stdout).toMatchObject({ fail: 0, error: 0, skip: 0 });
  expect(status).toBe(0);
});
