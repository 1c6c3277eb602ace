import { cpSync, readFileSync, symlinkSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { ROOT, runCli, runProgram, tempFolder } from '../support/cli.ts';
import { printed } from '../support/modules.ts';
import { findPythonTool, findTorch } from '../support/toolchains.ts';
import { CLIENT, runPytest } from './pytest-support.ts';

const FULL = process.env.OPDIFF_FULL === '1';

async function succeed(program: string, ...args: string[]): Promise<void> {
  const outcome = await runProgram(program, args, { cwd: CLIENT, env: { PYTHONPATH: undefined } });
  expect(outcome.status, printed(outcome)).toBe(0);
}

/** A Python with the client, installed offline from a copy of the package, so that pip builds outside the checkout. */
async function withClient(python: string, ...flags: string[]): Promise<string> {
  const folder = tempFolder();
  const client = join(folder, 'opdiff/clients/python');
  cpSync(CLIENT, client, { recursive: true, filter: (path) => !/^build$|\.egg-info$/.test(basename(path)) });
  symlinkSync(join(ROOT, 'dist'), join(folder, 'opdiff/dist'));
  await succeed(python, '-m', 'venv', '--system-site-packages', '--without-pip', join(folder, 'env'));
  const own = join(folder, 'env/bin/python');
  await succeed(own, '-m', 'pip', 'install', '--no-index', '--no-build-isolation', '--no-deps', ...flags, client);
  return own;
}

test('the Python package has the version of opdiff', () => {
  expect(readFileSync(join(CLIENT, 'pyproject.toml'), 'utf8')).toContain(`\nversion = "${manifest.version}"\n`);
});

test('what `init torch` writes passes under pytest, with the client that pip installed', async ({ skip }) => {
  const python = await withClient(findTorch() ?? skip('no Python with torch'));
  const cwd = tempFolder();
  expect((await runCli(['init', 'torch'], { cwd })).stdout).toMatch(/pip install pytest .*clients\/python\n.*pytest\n/);
  const OPDIFF_FLAGS = FULL ? '' : '--case fused_norm:cols=200';
  const { outcomes } = await runPytest(python, [], { cwd, env: { PYTHONPATH: undefined, OPDIFF_FLAGS } });
  expect(outcomes).toEqual({ 'test_kernels[fused_norm]': ['passed', ''] });
});

test.runIf(FULL)('ruff accepts the Python files', async ({ skip }) => {
  const ruff = findPythonTool('ruff') ?? skip('no ruff');
  const folders = [CLIENT, join(ROOT, 'examples'), join(ROOT, 'packages/cli/templates')];
  await succeed(ruff, 'check', '--no-cache', '--config', 'pyproject.toml', ...folders);
});

test.runIf(FULL)('mypy accepts the client', async ({ skip }) => {
  const [mypy, python] = [findPythonTool('mypy') ?? skip('no mypy'), findTorch() ?? skip('no Python with torch')];
  await succeed(mypy, '--cache-dir', tempFolder(), '--python-executable', python);
});

test.runIf(FULL).for([[[]], [['--editable']]])(
  'mypy sees the types after pip install %j',
  async ([flags], { skip }) => {
    const mypy = findPythonTool('mypy') ?? skip('no mypy');
    const python = await withClient(findTorch() ?? skip('no Python with torch'), ...flags);
    const cwd = tempFolder({ 'use.py': 'from opdiff_client import Backend\nBackend().pytest(level="slow")\n' });
    const { stdout } = await runProgram(mypy, ['--python-executable', python, 'use.py'], { cwd });
    expect(stdout).toMatch(/^use.py:2: error: Argument "level" .*\nFound 1 error/);
  },
);
