import { readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { runCli, tempFolder } from '../support/cli.ts';
import { printed } from '../support/modules.ts';
import { findPython } from '../support/toolchains.ts';
import { linkedProject, runVitest } from './support.ts';

const FILTER = process.env.OPDIFF_FULL === '1' ? [] : ['-t', 'rows=[1-3],'];

test.for(['wgsl', 'webgl', 'python'])('the %s backend that it writes passes its test', async (kind, { skip }) => {
  const python = kind === 'python' ? (findPython() ?? skip('no Python with numpy')) : undefined;
  const cwd = linkedProject();
  expect((await runCli(['init', kind], { cwd })).stdout).toMatch(/npx opdiff run --backend .*backend/);
  const PATH = [python && dirname(python), process.env.PATH].filter(Boolean).join(delimiter);
  const outcome = await runVitest(FILTER, { cwd, env: { PATH, OPDIFF_REQUIRE: '1' } });
  expect(outcome.status, printed(outcome)).toBe(0);
  expect(outcome.stdout).toMatch(/✓ .* > matvec:rows=/);
});

test('it writes nothing if one of its names is taken, even by a broken link', async () => {
  const cwd = tempFolder({ 'matvec.wgsl': 'mine' });
  symlinkSync('elsewhere.ts', join(cwd, 'wgsl-backend.ts'));
  const { status, stderr } = await runCli(['init', 'wgsl'], { cwd });
  expect([status, stderr]).toEqual([2, expect.stringContaining('matvec.wgsl, wgsl-backend.ts')]);
  expect(readdirSync(cwd)).toEqual(['matvec.wgsl', 'wgsl-backend.ts']);
  expect(readFileSync(join(cwd, 'matvec.wgsl'), 'utf8')).toBe('mine');
});

test('an unknown kind is bad usage', async () => {
  const { status, stderr } = await runCli(['init', 'wsgl'], { cwd: tempFolder() });
  expect([status, stderr]).toEqual([2, expect.stringContaining('Did you mean "wgsl"?')]);
});
