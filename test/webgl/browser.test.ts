import { execFileSync } from 'node:child_process';
import { chmodSync, mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { runCli, runForReport, startCli, tempFolder } from '../support/cli.ts';

const PATIENT = ['--startup-timeout', '300000'];
const EVENTUALLY = { timeout: 300_000, interval: 200 };

const cases = (...ids: string[]) => ids.flatMap((id) => ['--case', id]);

/** Only `cast` works. The others are run at their least size, so that nothing is shrunk. */
const UNRULY = `export default {
  name: 'unruly',
  kind: 'webgl',
  ops: {
    cast: ({ x }) => (console.log('noise'), { y: x }),
    silu_mul() { throw new Error('not yet'); },
    activation: () => new Promise(() => location.replace('about:blank')),
    clamped_swiglu(_operands, _params, { gpu }) { gpu.context.getExtension('WEBGL_lose_context').loseContext(); },
    argmax() { for (console.log('spinning'); ; ); },
  },
};`;
const SPINS = 'argmax:rows=1,cols=1';

function livingProcesses(): { pid: number; parent: number; command: string }[] {
  const lines = execFileSync('ps', ['-A', '-ww', '-o', 'pid=,ppid=,stat=,args='], { encoding: 'utf8' })
    .trim()
    .split('\n');
  return lines
    .map((line) => line.trim().split(/\s+/))
    .filter(([, , state]) => !state.startsWith('Z'))
    .map(([pid, parent, , ...words]) => ({ pid: Number(pid), parent: Number(parent), command: words.join(' ') }));
}

function descendantsOf(pid: number | undefined, all = livingProcesses()): typeof all {
  return all.filter(({ parent }) => parent === pid).flatMap((child) => [child, ...descendantsOf(child.pid, all)]);
}

/** Longer than the path of a socket may be. */
function longTempFolder(): string {
  const folder = join(tempFolder(), 'x'.repeat(110));
  mkdirSync(folder);
  return folder;
}

describe('a page is not trusted', () => {
  test('a throw, a lost page and a lost context each cost one case, and leave no file behind', async () => {
    const [cwd, TMPDIR] = [tempFolder({ 'unruly.ts': UNRULY }), longTempFolder()];
    const ids = ['silu_mul', 'activation', 'clamped_swiglu'].flatMap((op, i) =>
      cases(`${op}:count=1`, `cast:count=${i + 1}`),
    );
    const args = ['run', '--backend', './unruly.ts', ...ids, '--timeout', '300000', ...PATIENT];
    const { status, report } = await runForReport(args, { cwd, env: { TMPDIR } });
    expect(report.results.map(({ status, reason }) => reason ?? status)).toEqual([
      expect.stringContaining('not yet (at unruly.ts:6:24)'),
      'pass',
      expect.stringContaining('the page crashed or was closed'),
      'pass',
      expect.stringContaining('the WebGL context is lost'),
      'pass',
    ]);
    expect(status).toBe(1);
    expect(readdirSync(TMPDIR)).toEqual([]);
  });

  test('an endless loop costs one case', async () => {
    const args = ['run', '--backend', './unruly.ts', ...cases(SPINS, 'cast:count=6'), '--timeout', '5000'];
    const { report } = await runForReport([...args, ...PATIENT], { cwd: tempFolder({ 'unruly.ts': UNRULY }) });
    expect(report.results.map(({ status, reason }) => reason ?? status)).toEqual([
      expect.stringContaining('hung'),
      'pass',
    ]);
  });

  test.each([
    { signal: 'SIGINT', once: 'spinning' },
    { signal: 'SIGKILL', once: 'spinning' },
    { signal: 'SIGKILL', once: 'starting' },
  ] as const)('nothing outlives $signal while it is $once', async ({ signal, once }) => {
    const [cwd, TMPDIR] = [tempFolder({ 'unruly.ts': UNRULY }), tempFolder()];
    const args = ['run', '--backend', './unruly.ts', ...cases(SPINS), '--timeout', '300000', '--verbose'];
    const { child, finished } = startCli([...args, ...PATIENT], { cwd, env: { TMPDIR } });
    let printed = '';
    child.stderr?.on('data', (text) => {
      printed += text;
    });
    const started = await vi.waitFor(() => {
      const descendants = descendantsOf(child.pid);
      expect(descendants.map(({ command }) => command).join()).toContain('--user-data-dir');
      if (once === 'spinning') expect(printed).toContain('spinning');
      return descendants.map(({ pid }) => pid);
    }, EVENTUALLY);
    child.kill(signal);
    await finished;
    await vi.waitFor(() => {
      expect(livingProcesses().filter(({ pid, command }) => started.includes(pid) || command.includes(TMPDIR))).toEqual(
        [],
      );
    }, EVENTUALLY);
    expect(readdirSync(TMPDIR)).toEqual([]);
  });
});

describe('without a Chromium that works, webgl is absent', () => {
  test('and says what to mend', async () => {
    const env = { OPDIFF_CHROMIUM: join(tempFolder(), 'missing') };
    const { status, stdout, stderr } = await runCli(['run', 'cast', '--backend', 'webgl', '--require'], { env });
    expect(stdout + stderr).toContain('OPDIFF_CHROMIUM');
    expect(status).toBe(3);
  });

  test('and says what Chromium complained of', async () => {
    const broken = join(tempFolder({ broken: '#!/bin/sh\necho "libnss3.so is missing" >&2\nexit 127\n' }), 'broken');
    chmodSync(broken, 0o755);
    const args = ['run', 'cast', '--backend', 'webgl', ...PATIENT];
    const { status, report } = await runForReport(args, { env: { OPDIFF_CHROMIUM: broken } });
    expect(JSON.stringify(report.backends)).toContain('libnss3.so is missing');
    expect(status).toBe(3);
  });
});

test("the gpu.js example passes, past a texture's side and a thousand rounds", async () => {
  const ids = cases('matvec:rows=8193,cols=3', 'matvec:rows=2,cols=1001', 'silu_mul:count=65');
  const { status, report } = await runForReport(['run', '--backend', 'examples/webgl/kernels.ts', ...ids, ...PATIENT]);
  expect(report.summary).toEqual({ pass: 3, fail: 0, error: 0, skip: 0 });
  expect(status).toBe(0);
});

test('--browser runs our WebGPU kernels and those of a user in Chromium', async () => {
  const backends = ['webgpu', 'examples/wgsl/kernels.ts', 'examples/wgsl/buggy.ts'].flatMap((source) => [
    '--backend',
    source,
  ]);
  const ids = cases('softmax:rows=2,cols=65', 'softmax:rows=2,cols=5,input=high');
  const { report } = await runForReport(['run', ...ids, '--browser', ...backends, ...PATIENT]);
  const failing = report.backends.map(({ name }) =>
    report.results.some((result) => result.backend === name && result.status !== 'pass'),
  );
  expect(failing).toEqual([false, false, true]);
  expect(report.summary).toMatchObject({ error: 0, skip: 0 });
});
