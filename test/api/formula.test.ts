import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { OpSpec, run } from 'opdiff';
import { expect, test } from 'vitest';
import { AddNormProject } from '../../examples/formula/add-norm-project.ts';
import buggy from '../../examples/formula/buggy.ts';
import example from '../../examples/formula/kernels.ts';
import { ROOT, runCli, tempFolder } from '../support/cli.ts';

const DOCUMENTED = /```js\n(\/\/ add-rms-norm.*?)```/s.exec(readFileSync(join(ROOT, 'docs/formulas.md'), 'utf8'))[1];

function runModule(text, args = ['run', 'add_rms_norm']) {
  return runCli([...args, '--backend', './op.mjs'], { cwd: tempFolder({ 'op.mjs': text }) });
}

test('a fused op of 20 lines passes a right kernel, and names the fault of a wrong one', async () => {
  expect(
    readFileSync(join(ROOT, 'examples/formula/add-norm-project.ts'), 'utf8').trim().split('\n').length,
  ).toBeLessThanOrEqual(20);
  expect(new AddNormProject()).toBeInstanceOf(OpSpec);
  const { results, findings } = await run({ backends: [example, buggy], ops: ['add_norm_project'] });
  expect(new Set(results.filter(({ backend }) => backend === example.name).map(({ status }) => status))).toEqual(
    new Set(['pass']),
  );
  expect(findings).toMatchObject([{ backend: buggy.name, fault: 'mean-over-one-less-2' }]);
});

test('the documented module passes, and is listed with its formula', async () => {
  expect(await runModule(DOCUMENTED)).toMatchObject({ status: 0 });
  const { stdout } = await runModule(DOCUMENTED, ['list', 'add_rms_norm']);
  expect(stdout).toContain('sum = x + residual; y = sum · rsqrt(mean(sum², cols) + eps) · weight');
});

test.each([
  ['mean(-1, true)', 'mean(-1)', /op\.mjs:15:\d+: mul cannot broadcast \[rows=3, cols=65\] with \[rows=3\]/],
  ['x.add(residual)', 'x.plus(residual)', /op\.mjs:14:\d+: x\.plus is not a function/],
  [
    'x.add(residual)',
    'x.narrow(-1, 0, 8).sum(-1, true).add(residual)',
    /op\.mjs:14:\d+: narrow takes 8 .* give it a min/,
  ],
  ['x.add(residual)', 'x.log()', /sum holds NaN .* range: \[0, Infinity\]/],
  ["weight: ['cols']", "weight: ['col']", /unknown size "col".*Did you mean "cols"/],
  ["weight: ['cols']", "weight: { shape: ['cols'], type: 'i32' }", /inputs\.weight\.range/],
])('%s changed to %s is status 2', async (from, to, message) => {
  const { status, stderr } = await runModule(DOCUMENTED.replace(from, to));
  expect({ status, stderr }).toEqual({ status: 2, stderr: expect.stringMatching(message) });
  expect(stderr).not.toMatch(/^\s+at /m);
});
