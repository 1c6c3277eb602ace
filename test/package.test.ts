import { cpSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { ROOT, runProgram, tempFolder } from './support/cli.ts';
import { matvecSource, printed } from './support/modules.ts';

const PROJECT = {
  'package.json': '{ "private": true, "type": "module" }',
  'kernels.ts': `import { defineBackend } from 'opdiff';
    export default defineBackend({ name: 'mine', ops: { ${matvecSource()} } });`,
  'types.ts': `import { defineBackend, type Report } from 'opdiff';
    export const passed = (report: Report): number => report.summary.pass;
    // @ts-expect-error: the types are real, so there is no such field.
    export const wrong = (report: Report) => report.sumary;
    export const backend = defineBackend({ name: 'mine', ops: {} });`,
  'import.js': `process.dlopen = () => { throw new Error('native code was loaded'); };
    await import('opdiff');
    if (process.getActiveResourcesInfo().includes('ProcessWrap')) throw new Error('a process was started');`,
};

async function succeed(cwd: string, program: string, ...args: string[]): Promise<string> {
  const outcome = await runProgram(program, args, { cwd });
  expect(outcome.status, printed(outcome)).toBe(0);
  return outcome.stdout;
}

async function installAndUse(source: string): Promise<void> {
  const cwd = tempFolder(PROJECT);
  await succeed(cwd, 'npm', 'install', '--no-audit', '--no-fund', '--prefer-offline', source);
  for (const unwanted of ['gpu.js', 'gl', '@opdiff', '@tensorflow']) {
    expect(existsSync(join(cwd, 'node_modules', unwanted)), unwanted).toBe(false);
  }
  const backends = ['./kernels.ts', 'cpu', 'webgpu', 'webgl'].flatMap((backend) => ['--backend', backend]);
  const run = ['run', ...backends, '--require', '--case', 'matvec:rows=3,cols=65', '--html', 'report.html'];
  expect(await succeed(cwd, 'npx', '--no', 'opdiff', ...run)).toContain('4 passed');
  await succeed(cwd, process.execPath, 'import.js');
  const tsc = join(ROOT, 'node_modules/typescript/bin/tsc');
  await succeed(cwd, process.execPath, tsc, '--noEmit', '--strict', '--module', 'nodenext', 'types.ts');
}

test('the tarball installs, runs and has types', async () => {
  expect(existsSync(join(ROOT, 'dist/index.d.ts')), 'this test needs `npm run build`').toBe(true);
  // A copy without scripts: npm 10 always runs `prepare`, whose build would pull dist/ from under the other tests.
  const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  const copy = tempFolder({ 'package.json': JSON.stringify({ ...manifest, scripts: {} }) });
  for (const name of manifest.files) cpSync(join(ROOT, name), join(copy, name), { recursive: true });
  const tarball = await succeed(copy, 'npm', 'pack', '--silent');
  await installAndUse(join(copy, tarball.trim()));
});

test.runIf(process.env.OPDIFF_FULL === '1')('the last commit installs from a git URL, runs and has types', () =>
  installAndUse(`git+${pathToFileURL(ROOT)}`),
);
