import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { runCli, runForReport, startCli, tempFolder } from './support/cli.ts';
import { casesWithRows, matvecModule, matvecSource } from './support/modules.ts';

test('--watch follows imports and files that are read, runs failing cases first, and outlives a broken module', async () => {
  const head = `import { appendFileSync, readFileSync } from 'node:fs'; import './part.ts';\n`;
  const before = `appendFileSync('calls', String(rows)); if (rows === Number(readFileSync('bad', 'utf8'))) return`;
  const cwd = tempFolder({ 'mine.ts': head + matvecModule(before), 'part.ts': 'not code', bad: '3' });
  const args = ['run', '--watch', '--backend', './mine.ts', '--json', 'report.json', ...casesWithRows(2, 3)];
  const { child, finished } = startCli(args, { cwd });
  onTestFinished(async () => void (child.kill() && (await finished)));
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  const after = async (files: Record<string, string>): Promise<string> => {
    output = '';
    for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
    await vi.waitFor(() => expect(output).toContain('waiting for a change'), { timeout: 120_000 });
    return output;
  };

  expect(await after({})).toContain('does not compile');
  expect(await after({ 'part.ts': '' })).toMatch(/part.ts changed.*FAILED +1 passed, 1 failed/s);
  expect(await after({ calls: '', bad: '0' })).toMatch(/bad changed.*PASSED +1 passed.*PASSED +2 passed/s);
  expect(readFileSync(join(cwd, 'calls'), 'utf8')).toMatch(/^3+2+3+$/);
  child.kill('SIGINT');
  expect((await finished).status).toBe(130);
});

test('--kernel picks one kernel, for a repeat command and for the gate', async () => {
  const kernel = (name: string, before = ''): string =>
    `{ name: '${name}', ${matvecSource(before).replace('matvec', 'run')} }`;
  const module = `export default { name: 'mine', ops: { matvec: [${kernel('good')}, ${kernel('idle', 'return')}] } };`;
  const covered = { 'matvec (good)': {}, 'matvec (idle)': {} };
  const coverage = [{ backend: 'mine', level: 'quick', seed: 0, ops: covered }];
  const cwd = tempFolder({
    'mine.ts': module,
    'opdiff.expectations.json': JSON.stringify({ schema: 1, failures: [], coverage }),
  });
  const mine = ['--backend', './mine.ts'];

  const { report } = await runForReport(['run', ...mine, '--kernel', 'idle', ...casesWithRows(1)], { cwd });
  expect(report.results).toMatchObject([{ kernel: 'idle', repeat: expect.stringContaining('--kernel idle') }]);
  expect(await runCli(['run', ...mine, '--kernel', 'god'], { cwd })).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('Did you mean "good"?'),
  });
  expect(await runCli(['gate', ...mine, '--kernel', 'good', '--level', 'quick'], { cwd })).toMatchObject({ status: 0 });
});
