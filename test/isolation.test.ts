import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { isRunning, runForReport, startCli, tempFolder } from './support/cli.ts';
import { casesWithRows, matvecModule, printed } from './support/modules.ts';

const FEW = ['--level', 'quick', '--cases', '0'];
const PATIENTLY = { timeout: 120_000, interval: 50 };

function runModule(source: string, ...args: string[]) {
  return runForReport(['run', '--backend', './k.mjs', ...args], { cwd: tempFolder({ 'k.mjs': source }) });
}

describe('a kernel that misbehaves costs one case', () => {
  test.each([
    ['throws', `throw new TypeError('no luck')`, /no luck \(at k.mjs:2:\d+\)/],
    ['throws what is no error', 'throw { code: 7 }', /code: 7/],
    ['exits', `console.log('last words'); process.exit(0)`, /exited with status 0.*last words/s],
    ['segfaults', `process.kill(process.pid, 'SIGSEGV')`, /SIGSEGV/],
    ['drops a rejected promise', `Promise.reject(new Error('dropped'))`, /uncaught error: dropped/],
    ['throws from a timer', `await new Promise(() => setTimeout(() => { throw new Error('late'); }))`, /late/],
    ['loops for ever', 'for (;;);', /hung/],
    ['never settles', 'await new Promise(() => {})', /hung/],
  ])('one that %s', async (_, misdeed, reason) => {
    const module = matvecModule(`if (rows === 2) { ${misdeed} }`);
    const { status, report } = await runModule(module, ...casesWithRows(1, 2, 3), '--timeout', '1500');
    expect(report.results.map((result) => result.status)).toEqual(['pass', 'error', 'pass']);
    expect(report.results[1].reason).toMatch(reason);
    expect(status).toBe(1);
  });
});

describe('with other cases queued before and behind it, a kernel that misbehaves costs that one case', () => {
  test.each([
    ['throws', `throw new TypeError('no luck')`, /no luck/],
    ['is killed', `process.kill(process.pid, 'SIGKILL')`, /SIGKILL/],
    ['drops a rejected promise', `Promise.reject(new Error('dropped'))`, /uncaught error: dropped/],
    ['loops for ever', 'for (;;);', /hung/],
    ['throws, and dies in the repeat', `dies = true; throw new TypeError('no luck')`, /no luck/],
  ])('one that %s', async (_, misdeed, reason) => {
    // The case comes late enough for a full queue. It misbehaves only once, which keeps shrinking short.
    const module = `import { existsSync, writeFileSync } from 'node:fs';
      let dies = false;
      ${matvecModule(`if (dies) process.exit(1);
        if (rows === 257 && cols === 12 && !existsSync('done')) { writeFileSync('done', ''); ${misdeed} }`)}`;
    const { report } = await runModule(module, 'matvec', ...FEW, '--timeout', '2000');
    const culprit = report.results.findIndex(({ status }) => status !== 'pass');
    expect(report.results[culprit]).toMatchObject({ case: 'matvec:rows=257,cols=12', status: 'error' });
    expect(report.results[culprit].reason).toMatch(reason);
    expect(report.summary).toMatchObject({ fail: 0, error: 1, skip: 0 });
    expect(Math.min(culprit, report.results.length - culprit)).toBeGreaterThan(12);
  });
});

test('a kernel that misspells an operand is told the right one', async () => {
  const source = `export default { name: 'mine', ops: { matvec({ weights, y }) { y[0] = weights[0]; } } };`;
  const { stdout } = await runModule(source, ...casesWithRows(1));
  expect(stdout).toContain('"weights", which matvec does not have (did you mean "w"?)');
});

test('three hangs in a row give the op up, and no rule is made of what they happen to share', async () => {
  const module = matvecModule('if (rows > 60) for (;;);');
  const { report } = await runModule(module, 'matvec', ...FEW, '--timeout', '1500');
  expect(report.summary).toMatchObject({ fail: 0, error: 3 });
  expect(report.findings).toHaveLength(1);
  expect(report.findings[0]).not.toHaveProperty('failsWhen');
});

test('an op that keeps crashing is given up, and the next op still runs', async () => {
  const source = `export default { name: 'mine', ops: {
    matvec() { process.exit(1); },
    silu_mul({ gate, up, y }) { y.set(gate.map((g, i) => (g / (1 + Math.exp(-g))) * up[i])); },
  } };`;
  const { status, stdout, report } = await runModule(source, 'matvec', 'silu_mul', ...FEW);
  const statusesOf = (op) => new Set(report.results.filter(({ name }) => name === op).map((result) => result.status));
  expect(statusesOf('matvec')).toEqual(new Set(['error', 'skip']));
  expect(statusesOf('silu_mul')).toEqual(new Set(['pass']));
  expect(stdout).toMatch(/given up/);
  expect(status).toBe(1);
});

test('what a kernel prints goes to stderr, harmless and within limits', async () => {
  const noise = `console.log('hello \\x1b[2J'); process.stdout.write('OPD'.repeat(1e6)); console.error('x\\n'.repeat(1e4))`;
  const outcome = await runModule(matvecModule(noise), ...casesWithRows(1, 2));
  expect(outcome.report.summary).toEqual({ pass: 2, fail: 0, error: 0, skip: 0 });
  expect(outcome.stderr).toContain('] hello');
  expect(outcome.stderr).toContain('--verbose shows it all');
  expect(outcome.stdout).not.toContain('hello');
  expect(printed(outcome)).not.toContain('\x1b');
});

test.each([
  ['throws', `throw new Error('no luck')`, /setup\(\) failed: no luck/, []],
  ['exits', 'process.exit(4)', /did not start.*status 4/, []],
  ['hangs', 'for (;;);', /no answer within 800 ms/, ['--startup-timeout', '800']],
])('a backend whose setup %s is broken', async (_, misdeed, reason, flags) => {
  const { status, report } = await runModule(matvecModule('', `setup() { ${misdeed} }`), ...casesWithRows(1), ...flags);
  expect(report.results).toMatchObject([{ status: 'skip', reason: expect.stringMatching(reason) }]);
  expect(report.backends).toMatchObject([{ broken: true }]);
  expect(status).toBe(3);
});

test('setup and teardown run once, and a timer that is left behind holds nothing up', async () => {
  const hooks = `async setup() { console.log('up'); setInterval(() => {}, 1000); }, async teardown() { console.log('down'); }`;
  const { status, stderr } = await runModule(matvecModule('', hooks), ...casesWithRows(1, 2));
  expect(stderr.match(/up|down/g)).toEqual(['up', 'down']);
  expect(status).toBe(0);
});

/** Starts a run whose second case starts a process of its own, and then does `next`. */
async function runWithGrandchild(next: string) {
  const misdeed = `if (rows === 2) {
    const { pid } = (await import('node:child_process')).spawn('sleep', ['300']);
    const fs = await import('node:fs');
    fs.writeFileSync('draft', JSON.stringify([process.pid, pid]));
    fs.renameSync('draft', 'pids.json');
    ${next}
  }`;
  const cwd = tempFolder({ 'k.mjs': matvecModule(misdeed) });
  const args = ['run', '--backend', './k.mjs', ...casesWithRows(1, 2), '--timeout', '300000', '--json', 'report.json'];
  const running = startCli(args, { cwd });
  await vi.waitUntil(() => existsSync(join(cwd, 'pids.json')), PATIENTLY);
  const readJson = (name) => JSON.parse(readFileSync(join(cwd, name), 'utf8'));
  const allEnded = () => vi.waitFor(() => expect(readJson('pids.json').filter(isRunning)).toEqual([]), PATIENTLY);
  return { ...running, readJson, allEnded };
}

describe('no child or grandchild outlives the CLI', () => {
  test('after a run', async () => {
    const { finished, allEnded } = await runWithGrandchild('');
    expect((await finished).status).toBe(0);
    await allEnded();
  });

  test.each([
    ['SIGINT', 130],
    ['SIGTERM', 143],
  ])('after %s, which still writes what has finished', async (signal, status) => {
    const { child, finished, readJson, allEnded } = await runWithGrandchild('for (;;);');
    child.kill(signal);
    expect((await finished).status).toBe(status);
    expect(readJson('report.json')).toMatchObject({ complete: false, summary: { pass: 1, error: 0 } });
    await allEnded();
  });

  test('after SIGKILL, while a kernel spins', async () => {
    const { child, readJson, allEnded } = await runWithGrandchild('for (;;);');
    expect(readJson('pids.json').map(isRunning)).toEqual([true, true]);
    child.kill('SIGKILL');
    await allEnded();
  });
});
