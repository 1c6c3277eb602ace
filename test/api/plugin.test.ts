import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { run } from 'opdiff';
import { expect, onTestFinished, test, vi } from 'vitest';
import { runCli, startProgram } from '../support/cli.ts';
import { matvecModule, printed } from '../support/modules.ts';
import { linkedProject, runVitest, VITEST } from './support.ts';

const HEAD = `import { testBackend } from 'opdiff/vitest';\n`;
const byObject = (file: string, options = '{}') =>
  `${HEAD}import backend from './${file}';\nawait testBackend(backend, ${options});`;
const MATVEC = `{ ops: ['matvec'], cases: 2 }`;
const ABSENT = `import { BackendAbsent } from 'opdiff';
${matvecModule('', `setup() { throw new BackendAbsent('no such device'); }`)}`;

const withStatus = (file, status: string) => file.assertionResults.filter((result) => result.status === status);

test('tests pass, fail and skip as the cases of `opdiff run` do', async () => {
  const cwd = linkedProject({
    'narrow.ts': matvecModule('', `supports: ({ cols }) => cols <= 64 || 'short rows only'`),
    'narrow.test.ts': byObject('narrow.ts', `{ ops: ['matvec', 'rope'], cases: 2 }`),
    'deep/buggy.ts': matvecModule().replace('col < cols', 'col < cols - (cols % 4)'),
    'deep/buggy.test.ts': `${HEAD}await testBackend('./buggy.ts', ${MATVEC});`,
    'throws.ts': matvecModule(`throw new Error('not yet')`),
    'throws.test.ts': byObject('throws.ts', `{ cases: ['matvec:rows=1,cols=1'] }`),
    'idle.test.ts': byObject('narrow.ts', `{ ops: ['rope'] }`),
    'absent.ts': ABSENT,
    'absent.test.ts': byObject('absent.ts'),
    'broken.test.ts': `${HEAD}await testBackend({ name: 'b', setup() { null.x; }, ops: { matvec() {} } });`,
    'refuses.test.ts': `${HEAD}import mine from './narrow.ts';
      const silu_mul = { supports: () => 'never', accepts: { w_type: ['f16'] }, run() {} };
      await testBackend({ ops: { ...mine.ops, silu_mul } }, { ops: ['matvec', 'silu_mul'], cases: 0 });`,
  });
  const { files, stdout, stderr } = await runVitest([], { cwd });

  const { results } = await run({ backends: [join(cwd, 'narrow.ts')], ops: ['matvec'], cases: 2 });
  const passes = results.filter(({ status }) => status === 'pass').map((result) => result.case);
  expect(files['narrow.test.ts'].status).toBe('passed');
  expect(withStatus(files['narrow.test.ts'], 'passed').map(({ title }) => title)).toEqual(passes);
  expect(stdout).toMatch(/↓ .* > mine > matvec > matvec:rows=\d+,cols=65\b.*short rows only/);
  expect(stdout).toMatch(/↓ .* > mine > rope > all cases.*not implemented/);

  const [message, ...others] = withStatus(files['deep/buggy.test.ts'], 'failed').flatMap(
    (each) => each.failureMessages,
  );
  expect([...new Set(others)]).toEqual([
    expect.stringMatching(/^KernelError: the same bug as in the test matvec:\S+$/),
  ]);
  expect(stderr.match(/looks like +.*last partial block/g)).toHaveLength(1);
  expect(message).toMatch(/smallest +rows=1 cols=1\b[\s\S]*looks like +.*last partial block/);
  const [, repeat] = /repeat +opdiff (.*)/.exec(message);
  expect(await runCli(repeat.replaceAll("'", '').split(' '), { cwd })).toMatchObject({ status: 1 });

  expect(withStatus(files['throws.test.ts'], 'failed')[0].failureMessages[0]).toMatch(
    /not yet[\s\S]*repeat +vitest run throws\.test\.ts -t 'matvec:rows=1,cols=1\$'/,
  );

  expect(stderr).toMatch(/Caused by: Error: not yet\n.* throws\.ts:2:\d+/);

  expect(files['idle.test.ts'].status).toBe('failed');
  expect(stderr).toContain('no case ran on mine: not implemented');

  expect(files['absent.test.ts'].assertionResults).toMatchObject([{ status: 'skipped' }]);
  expect(stderr).toMatch(/^SKIP mine is absent: .*no such device/m);
  expect(withStatus(files['broken.test.ts'], 'failed')[0].failureMessages[0]).toMatch(/b is broken: setup/);
  expect(withStatus(files['refuses.test.ts'], 'failed')[0].failureMessages[0]).toMatch(/refused all .*never/);
  expect(stderr).toMatch(/^NOTE silu_mul on .*accepts lists w_type/m);
});

test('-t runs only the cases that match, and OPDIFF_REQUIRE=1 fails an absent backend', async () => {
  const logging = matvecModule(`appendFileSync('calls', rows + 'x' + cols + ' ')`);
  const cwd = linkedProject({
    'logs.ts': `import { appendFileSync } from 'node:fs';\n${logging}`,
    'logs.test.ts': byObject('logs.ts', `{ cases: ['matvec:rows=2,cols=3', 'matvec:rows=4,cols=5'] }`),
    'absent.ts': ABSENT,
    'absent.test.ts': byObject('absent.ts'),
  });
  const { files } = await runVitest(['-t', 'rows=4|starts'], { cwd, env: { OPDIFF_REQUIRE: '1' } });
  expect(new Set(readFileSync(join(cwd, 'calls'), 'utf8').trim().split(' '))).toEqual(new Set(['4x5']));
  expect(files['logs.test.ts'].status).toBe('passed');
  expect(withStatus(files['absent.test.ts'], 'failed')[0].failureMessages[0]).toMatch(/required.*no such device/);
});

test("watch mode runs init's test again when the backend changes", async () => {
  const cwd = linkedProject();
  const init = await runCli(['init'], { cwd });
  expect(init.status, printed(init)).toBe(0);
  const { child, finished } = startProgram(process.execPath, [VITEST, 'watch', '-t', 'rows=1,'], { cwd });
  onTestFinished(async () => void (child.kill() && (await finished)));
  let output = '';
  child.stdout.on('data', (text) => {
    output += text;
  });
  const shown = (text: string) => vi.waitFor(() => expect(output).toContain(text), { timeout: 300_000 });
  await shown('Waiting for file changes');
  appendFileSync(join(cwd, 'host-backend.ts'), `throw new Error('the new text');`);
  await shown('Tests failed');
});
