import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv } from 'ajv';
import { describe, expect, test } from 'vitest';
import { CLI, ROOT, runCli, runForReport, runProgram, tempFolder } from './support/cli.ts';

const EXPECTATIONS = 'opdiff.expectations.json';
const CONFIG = { backends: ['./kernels.js'], ops: ['silu_mul'], suites: ['op'], cases: 4 };
/** The loop stops at the last whole group of four. */
const TAIL_BUG = 'if (i >= count - (count % 4)) break;';
const SECOND_BUG = 'if (count % 4 === 0 && i === 2) continue;';

function kernels(...bugs: string[]): string {
  return `export default {
    name: 'mine',
    ops: {
      silu_mul({ gate, up, y }, { count }) {
        for (let i = 0; i < count; i++) {
          ${bugs.join('\n')}
          y[i] = (gate[i] / (1 + Math.exp(-gate[i]))) * up[i];
        }
      },
    },
  };`;
}

function project(files: Record<string, string> = {}) {
  const cwd = tempFolder({ 'opdiff.config.json': JSON.stringify(CONFIG), 'kernels.js': kernels(TAIL_BUG), ...files });
  return {
    cwd,
    run: (...args: string[]) => runCli(args, { cwd }),
    read: (name: string) => readFileSync(join(cwd, name), 'utf8'),
    write: (name: string, text: string) => writeFileSync(join(cwd, name), text),
  };
}

function exits(status: number, output: RegExp) {
  return { status, [status === 2 ? 'stderr' : 'stdout']: expect.stringMatching(output) };
}

/** The published schema, but refusing every key that it does not describe. */
function reportErrors(report: unknown) {
  const closed = (_key: string, value: { type?: string; properties?: object }) =>
    value?.type === 'object' && value.properties ? { ...value, additionalProperties: false } : value;
  const validate = new Ajv().compile(
    JSON.parse(readFileSync(join(ROOT, 'schemas/report.schema.json'), 'utf8'), closed),
  );
  validate(report);
  return validate.errors;
}

test('a team adopts the gate with a bug, adds another, and mends them', async () => {
  const { run, read, write } = project();
  expect(await run('gate')).toMatchObject(exits(1, /new failure: silu_mul on mine/));
  expect(await run('gate', '--update')).toMatchObject(exits(0, /Wrote opdiff.expectations.json/));
  expect(JSON.parse(read(EXPECTATIONS)).failures).toMatchObject([{ op: 'silu_mul', when: 'count%4!=0' }]);

  const edited = read(EXPECTATIONS).replace(/"reason": ".*"/, '"reason": "ticket 7", // ask Kim');
  write(EXPECTATIONS, `\ufeff${edited.replaceAll('\n', '\r\n')}`);
  expect(await run('gate')).toMatchObject(exits(0, /KNOWN silu_mul on mine: .*ticket 7/));

  write('kernels.js', kernels(TAIL_BUG, SECOND_BUG));
  expect(await run('gate')).toMatchObject(exits(1, /new failure: silu_mul on mine/));
  expect(await run('gate', '--update')).toMatchObject({ status: 0 });
  expect(read(EXPECTATIONS)).toMatch(/"reason": "ticket 7", \/\/ ask Kim/);

  write('kernels.js', kernels(SECOND_BUG));
  expect(await run('gate')).toMatchObject(exits(1, /now passes: silu_mul on mine/));
  write('kernels.js', kernels());
  expect(await run('gate', '--update')).toMatchObject(exits(0, /with 0 known failures/));
});

test('recorded crashes leave the other cases to run, and two updates at once both stay', async () => {
  const crashes = kernels('if (count > 3000) process.exit(9);');
  const { run, read, write } = project({
    'kernels.js': crashes,
    'other.js': kernels(TAIL_BUG).replace('mine', 'other'),
  });
  await Promise.all(['./kernels.js', './other.js'].map((backend) => run('gate', '--update', '--backend', backend)));
  const { failures, coverage } = JSON.parse(read(EXPECTATIONS));
  expect(failures.map(({ backend, status }) => [backend, status])).toEqual([
    ['mine', 'error'],
    ['other', undefined],
  ]);
  expect(coverage[0].ops).toEqual(coverage[1].ops);

  write('kernels.js', kernels('if (count > 1000) process.exit(9);', SECOND_BUG));
  const { stdout } = await run('gate');
  expect(stdout).toMatch(/^FAIL +silu_mul on mine/m);
  expect(stdout).not.toContain('given up');
});

test('the gate is red when the GPU disappears, and an update does not hide that', async () => {
  const { cwd, run, read } = project({
    'opdiff.config.json': JSON.stringify({ ...CONFIG, backends: ['cpu', 'webgpu'], cases: 0 }),
  });
  expect(await run('gate', '--update', '--require')).toMatchObject({ status: 0 });
  const recorded = read(EXPECTATIONS);
  const noDriver = join(cwd, 'no-driver.json');
  const withoutGpu = (...args: string[]) =>
    runCli(args, { cwd, env: { VK_DRIVER_FILES: noDriver, VK_ICD_FILENAMES: noDriver } });
  expect(await withoutGpu('gate', '--update')).toMatchObject(exits(0, /WARN +lost coverage: webgpu/));
  expect(read(EXPECTATIONS)).toBe(recorded);
  expect(await withoutGpu('gate')).toMatchObject(exits(1, /lost coverage: webgpu ran before, and is now absent/));
  expect(await withoutGpu('gate', '--require')).toMatchObject(exits(3, /absent: webgpu is required, and absent/));
});

test('three shards, run by the action, merge to the verdict of the whole', async () => {
  const { cwd, run, read } = project();
  mkdirSync(join(cwd, 'node_modules/.bin'), { recursive: true });
  symlinkSync(CLI, join(cwd, 'node_modules/.bin/opdiff'));
  mkdirSync(join(cwd, 'runner temp'));
  const script =
    /^ +reports=.*?report\.html"$/ms.exec(readFileSync(join(ROOT, 'ci/action.yml'), 'utf8'))?.[0] ?? 'exit 9';
  const runner = {
    GITHUB_ACTIONS: 'true',
    GITHUB_WORKSPACE: cwd,
    GITHUB_OUTPUT: 'outputs',
    GITHUB_STEP_SUMMARY: 'summary.md',
  };
  const action = (inputs: object) =>
    runProgram('bash', ['-eo', 'pipefail', '-c', script], {
      cwd,
      env: { ...runner, RUNNER_TEMP: 'runner temp', ARTIFACT: 'opdiff', ...inputs },
    });

  const whole = await runForReport(['gate', '--seed', '3'], { cwd });
  await Promise.all([1, 2, 3].map((index) => action({ SHARD: `${index}/3`, ARGS: '--seed\n3\n' })));
  const shards = readdirSync(join(cwd, 'runner temp')).map((folder) => join('runner temp', folder, 'report.json'));
  const merged = await runForReport(['report', ...shards], { cwd });
  const verdicts = ({ results }: typeof whole.report) =>
    results.map(({ smallest: _, diagnosis: __, ...verdict }) => verdict);
  expect([whole.status, merged.status]).toEqual([1, 1]);
  expect(verdicts(merged.report)).toEqual(verdicts(whole.report));
  expect([whole.report, merged.report, JSON.parse(read(shards[0]))].map(reportErrors)).toEqual([null, null, null]);
  expect(await run('report', ...shards.slice(1))).toMatchObject(exits(2, /shard \d\/3 is missing/));

  expect(await action({ MERGE: 'runner temp' })).toMatchObject(
    exits(1, /^::error title=opdiff%3A new failure,file=kernels.js::/m),
  );
  expect(read('summary.md')).toContain('## opdiff: gate failed');
  expect(read('outputs')).toContain('artifact=opdiff-shard-2\n');

  expect(await run('report', ...shards, '--update')).toMatchObject({ status: 0 });
  expect(await run('gate', '--seed', '3')).toMatchObject(exits(0, /GATE PASSED/));
});

describe('the config', () => {
  test('may be TypeScript in another folder, and flags override it', async () => {
    const config = `const seed: number = 5; export default { ...${JSON.stringify(CONFIG)}, seed, cases: 0, timeout: 70000 };`;
    const cwd = tempFolder({ 'sub/opdiff.config.ts': config, 'sub/kernels.js': kernels(TAIL_BUG) });
    const { report } = await runForReport(['gate', '--config', 'sub/opdiff.config.ts', '--seed', '6', '--update'], {
      cwd,
    });
    expect(report).toMatchObject({ seed: 6, backends: [{ name: 'mine', source: 'sub/kernels.js' }] });
    expect(report.findings[0].repeat).toContain('--timeout 70000');
    expect(existsSync(join(cwd, 'sub', EXPECTATIONS))).toBe(true);
  });

  test('may name ops of its own', async () => {
    const op = `export class Twice {
      name = 'twice';
      params = { count: { kind: 'size', about: 'elements', default: 4, drawUpTo: 9 } };
      operands = Object.fromEntries([['x', 'read'], ['y', 'write']].map(([name, access]) =>
        [name, { access, type: 'f32', shape: ({ count }) => ({ count }) }]));
      families = { ones: { about: 'ones', draw: ({ count }) => ({ x: Array(count).fill(1) }) } };
      cases = [{ why: 'the defaults' }];
      faults = [];
      reference({ x }) { return { y: { value: Float64Array.from(x.data, (value) => 2 * value) } }; }
    }`;
    const { run } = project({
      'opdiff.config.json': JSON.stringify({ ...CONFIG, ops: ['twice'], opModules: ['./op.js'] }),
      'op.js': op,
      'kernels.js':
        'export default { name: "mine", ops: { twice: ({ x, y }) => y.set(x.map((value) => value + value)) } };',
    });
    expect(await run('gate')).toMatchObject(exits(0, /twice +│ ✓/));
  });

  test('is not needed', async () => {
    expect(await runCli(['gate', 'silu_mul', '--backend', 'cpu'], { cwd: tempFolder() })).toMatchObject(
      exits(0, /GATE PASSED/),
    );
  });
});
