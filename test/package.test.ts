import { cpSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { ONLINE, ROOT, runProgram, tempFolder } from './support/cli.ts';
import { printed } from './support/modules.ts';
import { packageCopy } from './support/packed.ts';

const IMPORT_CHECK = `process.dlopen = () => { throw new Error('native code was loaded'); };
  await import('opdiff');
  if (process.getActiveResourcesInfo().includes('ProcessWrap')) throw new Error('a process was started');`;

/** Our type tests, and the example that they import. */
const TYPE_FILES = ['test/api/types.ts', 'examples/own-op/quick-gelu.ts', 'examples/formula/add-norm-project.ts'];

async function succeed(cwd: string, program: string, ...args: string[]): Promise<string> {
  const outcome = await runProgram(program, args, { cwd });
  expect(outcome.status, printed(outcome)).toBe(0);
  return outcome.stdout;
}

/** Runs each line of the guide's shell blocks. A line that ends in `# fails` must exit with 1. */
async function followGuide(cwd: string, source: string): Promise<string> {
  const guide = readFileSync(join(ROOT, 'docs/guide.md'), 'utf8');
  const lines = [...guide.matchAll(/^```sh\n(.*?)\n```$/gms)].flatMap(([, block]) => block.split('\n'));
  const env = {
    ...ONLINE,
    OPDIFF: source,
    NO_COLOR: '1',
    npm_config_prefer_offline: 'true',
    npm_config_audit: 'false',
  };
  let transcript = '';
  for (const line of lines) {
    const outcome = await runProgram('sh', ['-c', line], { cwd, env });
    expect(outcome.status, `${line}\n${printed(outcome)}`).toBe(line.endsWith('# fails') ? 1 : 0);
    transcript += outcome.stdout;
  }
  const shown = [...guide.matchAll(/^```text\n(.*?)\n```$/gms)].flatMap(([, block]) => block.split('\n'));
  for (const line of shown.filter((text) => /^ +(smallest|looks like|repeat) /.test(text))) {
    expect(transcript).toContain(line);
  }
  return transcript;
}

/** Without `skipLibCheck`, so that the published declarations are checked too. */
async function checkTypes(cwd: string): Promise<void> {
  for (const file of TYPE_FILES) cpSync(join(ROOT, file), join(cwd, file));
  for (const kind of ['wgsl', 'webgl', 'python']) await succeed(cwd, 'node_modules/.bin/opdiff', 'init', kind);
  const files = [...TYPE_FILES, ...readdirSync(cwd).filter((name) => name.endsWith('.ts'))];
  await succeed(cwd, 'node_modules/.bin/tsc', '--noEmit', '--strict', '--module', 'nodenext', ...files);
}

async function installAndUse(source: string): Promise<void> {
  const cwd = tempFolder();
  expect(await followGuide(cwd, source)).toMatch(/Tests +\d+ passed/);
  for (const unwanted of ['gpu.js', 'gl', '@opdiff', '@tensorflow']) {
    expect(existsSync(join(cwd, 'node_modules', unwanted)), unwanted).toBe(false);
  }
  const client = readdirSync(join(cwd, 'node_modules/opdiff/clients/python')).sort().join(' ');
  expect(client).toBe('opdiff_client opdiff_client.py opdiff_pytest opdiff_torch pyproject.toml');
  const backends = ['./host-backend.ts', 'cpu', 'webgpu', 'webgl'].flatMap((backend) => ['--backend', backend]);
  const run = ['run', ...backends, '--require', '--case', 'matvec:rows=3,cols=65', '--html', 'report.html'];
  expect(await succeed(cwd, 'npx', '--no', 'opdiff', ...run)).toContain('4 passed');
  await succeed(cwd, process.execPath, '--input-type=module', '--eval', IMPORT_CHECK);
  await checkTypes(cwd);
}

test("the guide's steps work on the tarball, which runs and has types", async () => {
  expect(existsSync(join(ROOT, 'dist/index.d.ts')), 'this test needs `npm run build`').toBe(true);
  const copy = packageCopy();
  const tarball = await succeed(copy, 'npm', 'pack', '--silent');
  await installAndUse(join(copy, tarball.trim()));
});

test.runIf(process.env.OPDIFF_FULL === '1')('the last commit installs from a git URL, runs and has types', () =>
  installAndUse(`git+${pathToFileURL(ROOT)}`),
);
