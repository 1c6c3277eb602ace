import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { shellCommand } from '@opdiff/harness/shell';
import { describe, expect, test } from 'vitest';
import { CLI, ROOT, runCli, runForReport, runProgram, startCli, tempFolder } from './support/cli.ts';
import { casesWithRows, matvecModule, printed } from './support/modules.ts';

const ON_CPU = ['run', '--backend', 'cpu'];
const BUGGY = ['run', '--backend', join(ROOT, 'examples/host/buggy.ts'), 'matvec'];
const NO_BROWSER = { OPDIFF_CHROMIUM: '/no/such/chromium' };

test('the three built-in backends run by default, and the report names their adapters', async () => {
  const { status, report } = await runForReport(['run', '--case', 'matvec:rows=3,cols=65', '--require']);
  expect(report).toMatchObject({
    schema: 1,
    seed: 0,
    complete: true,
    summary: { pass: 3, fail: 0, error: 0, skip: 0 },
  });
  expect(report.results).toMatchObject(
    ['cpu', 'webgpu', 'webgl'].map((backend) => ({
      suite: 'op',
      name: 'matvec',
      case: 'matvec:rows=3,cols=65',
      backend,
    })),
  );
  for (const backend of report.backends) {
    expect(backend).toMatchObject({ adapter: expect.stringMatching(/\w/), software: expect.any(Boolean) });
  }
  expect(status).toBe(0);
});

test('--cases sets the number of random cases, and shards share them all out', async () => {
  const casesOf = async (...flags) =>
    (await runForReport([...ON_CPU, 'position_map', '--level', 'quick', ...flags])).report.results.map(
      (result) => result.case,
    );
  const all = await casesOf('--cases', '7');
  expect(all.length - (await casesOf('--cases', '0')).length).toBe(7);
  const shards = [await casesOf('--cases', '7', '--shard', '1/2'), await casesOf('--cases', '7', '--shard', '2/2')];
  expect(shards.flat().sort()).toEqual(all.sort());
});

test('--jobs changes no result', async () => {
  const args = [...BUGGY, 'silu_mul', '--backend', 'cpu', '--cases', '2', '--level', 'quick', '--shard', '1/4'];
  const [alone, shared] = await Promise.all([runForReport(args), runForReport([...args, '--jobs', '2'])]);
  expect(alone.report.summary.fail).toBeGreaterThan(0);
  expect(shared.report).toEqual(alone.report);
});

test('what a backend prints shows for each job', async () => {
  const cwd = tempFolder({ 'k.ts': `console.log('loaded'); export default { ops: { rope() {} } };` });
  const { stderr } = await runForReport(['run', '--backend', './k.ts', 'silu_mul', 'argmax', '--jobs', '2'], { cwd });
  expect(stderr).toBe('[k] loaded\n[k] loaded\n');
});

test('--seed random prints the seed that it used', async () => {
  const { stderr, report } = await runForReport([...ON_CPU, ...casesWithRows(1), '--seed', 'random']);
  expect(stderr).toBe(`seed ${report.seed}\n`);
});

test('a failure writes every report and its smallest case, and its command repeats it', async () => {
  const cwd = tempFolder();
  const files = ['--junit', 'r.xml', '--markdown', 'r.md', '--html', 'r.html', '--save-failures', 'saved'];
  const { status, stdout, report } = await runForReport([...BUGGY, '--case', 'matvec:rows=2,cols=65', ...files], {
    cwd,
  });
  expect(status).toBe(1);
  for (const file of ['r.xml', 'r.md', 'r.html']) expect(readFileSync(join(cwd, file), 'utf8')).toContain('host-buggy');
  expect(readdirSync(join(cwd, 'saved'))).toEqual([expect.stringMatching(/\.safetensors$/)]);
  const [{ repeat, smallest }] = report.findings;
  expect(stdout).toContain(repeat);
  const again = await runProgram('sh', ['-c', repeat.replace('opdiff', shellCommand([process.execPath, CLI]))], {
    cwd,
  });
  expect(again).toMatchObject({ status: 1, stdout: expect.stringContaining(smallest) });
});

test('--against says which backend the reference sides with', async () => {
  const { status, stdout } = await runCli([...BUGGY, '--case', 'matvec:rows=2,cols=65', '--against', 'cpu']);
  expect(stdout).toMatch(/reference sides with cpu/);
  expect(status).toBe(1);
});

describe('a skip is loud', () => {
  const args = [...ON_CPU, '--backend', 'webgl', ...casesWithRows(1)];

  test('an absent backend is counted, with its reason', async () => {
    const { status, stdout, report } = await runForReport(args, { env: NO_BROWSER });
    expect(report.summary).toMatchObject({ pass: 1, skip: 1 });
    expect(stdout).toContain('/no/such/chromium');
    expect(status).toBe(0);
  });

  test('a required one is exit 3', async () => {
    expect((await runCli([...args, '--require'], { env: NO_BROWSER })).status).toBe(3);
    expect((await runCli(args, { env: { ...NO_BROWSER, OPDIFF_REQUIRE: '1' } })).status).toBe(3);
  });

  test('ops that a module lacks are skips even with --require, and exit 3 if no case ran', async () => {
    const cwd = tempFolder({ 'k.js': matvecModule() });
    const lacking = ['run', '--backend', 'k.js', '--require', '--case', 'softmax'];
    const { status, report } = await runForReport([...lacking, ...casesWithRows(1)], { cwd });
    expect(report.results.find(({ name }) => name === 'softmax').reason).toContain('not implemented');
    expect(status).toBe(0);
    expect((await runCli(lacking, { cwd })).status).toBe(3);
  });
});

describe('the terminal', () => {
  const args = [...ON_CPU, ...casesWithRows(1)];
  // biome-ignore lint/suspicious/noControlCharactersInRegex: this is how a colour starts.
  const COLOUR = /\x1b\[\d+m/;

  test('a pipe gets neither progress nor colour', async () => {
    expect(await runCli(args)).toMatchObject({ stderr: '', stdout: expect.not.stringContaining('\x1b') });
  });

  test('a TTY gets progress, and colour unless NO_COLOR is set', async ({ skip }) => {
    skip(process.platform !== 'linux' || !existsSync('/usr/bin/script'), "needs util-linux's script for a TTY");
    const onTty = async (NO_COLOR) => {
      const command = shellCommand([process.execPath, CLI, ...args]);
      return (await runProgram('script', ['-qec', command, '/dev/null'], { env: { TERM: 'xterm', NO_COLOR } })).stdout;
    };
    const coloured = await onTty(undefined);
    expect(coloured).toContain('\r\x1b[2Kstarting');
    expect(coloured).toMatch(COLOUR);
    expect(await onTty('1')).not.toMatch(COLOUR);
  });

  test('a reader that leaves changes neither the report nor the exit status', async () => {
    const file = join(tempFolder(), 'r.json');
    const { child, finished } = startCli([...BUGGY, ...casesWithRows(1), '--json', file]);
    child.stdout.destroy();
    expect(await finished).toMatchObject({ status: 1, stderr: '' });
    expect(JSON.parse(readFileSync(file, 'utf8')).summary.fail).toBe(1);
  });
});

test('`opdiff list` names every op, and describes one or all', async () => {
  const { stdout: page } = await runCli(['list', '--all']);
  const { stdout: section } = await runCli(['list', 'rope']);
  expect(section).toMatch(/^## rope\n.*`inv_freq`.*`rotary_dim`.*Bound:.*known fault/s);
  expect(page).toContain(section);
  expect((await runCli(['list'])).stdout).toMatch(/^matvec +\(w, x, bias\?\) → y$/m);
});

test('`opdiff list` says where an axis depends on a param', async () => {
  const { stdout } = await runCli(['list', 'expert_matmul', 'rope']);
  expect(stdout).toContain('`[tokens, 1, cols]` by default; `[tokens, picks, cols]` if `shared_input=false`');
  expect(stdout).toContain('`[pairs]` (`pairs` depends on `rotary_dim`)');
});

test('doctor says what is found, what is missing, and how to mend it', async () => {
  const args = ['doctor', '--backend', 'cpu', '--backend', 'webgl'];
  const outcome = await runCli(args, { env: NO_BROWSER });
  expect(outcome.stdout).toMatch(/^found +cpu +host processor/m);
  expect(outcome.stdout).toMatch(/^MISSING +webgl .*OPDIFF_CHROMIUM.*unset it/m);
  expect(outcome.status, printed(outcome)).toBe(0);
  expect((await runCli([...args, '--require'], { env: NO_BROWSER })).status).toBe(3);
});
