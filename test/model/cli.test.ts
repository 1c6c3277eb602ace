import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { CLI, runCli, runForReport, runProgram, tempFolder } from '../support/cli.ts';

const NO_EPS = `export default {
  name: 'mine',
  ops: {
    rms_norm({ x, weight, y }, { rows, cols, weight_offset }) {
      for (let row = 0; row < rows; row++) {
        const values = x.subarray(row * cols, (row + 1) * cols);
        const root = Math.hypot(...values) / Math.sqrt(cols);
        y.set(values.map((value, i) => (value / root) * (weight ? weight_offset + weight[i] : 1)), row * cols);
      }
    },
  },
};`;

test('a saved preset, its dump and the comparison agree, and the greedy tokens are shown', async () => {
  const cwd = tempFolder();
  const dumped = await runCli(
    ['model', 'lfm2', '--save', 'saved', '--dump', 'a.st', '--tokens', '[1, 2, 3]', '--generate', '4'],
    { cwd },
  );
  const [tokens] = /greedy tokens: (\d+,){3}\d+/.exec(dumped.stdout);
  const { status, stdout, report } = await runForReport(
    ['model', 'saved/config.json', '--compare', 'a.st', '--generate', '4'],
    { cwd },
  );
  expect([status, report.summary.skip]).toEqual([0, 0]);
  expect(stdout).toContain(tokens);

  const weights = readFileSync(join(cwd, 'saved/model.safetensors'));
  expect((await runCli(['model', 'qwen3', '--save', 'saved'], { cwd })).status).toBe(2);
  expect((await runCli(['model', 'saved', '--dump', 'saved/model.safetensors'], { cwd })).status).toBe(2);
  expect(readFileSync(join(cwd, 'saved/model.safetensors')).equals(weights)).toBe(true);

  const picked = await runForReport(['model', 'saved', '--layers', '1', '--backend', 'cpu', '--tokens', '1,2'], {
    cwd,
  });
  const layers = picked.report.results.flatMap(({ name }) => /^layers\.\d+/.exec(name) ?? []);
  expect([picked.status, ...new Set(layers)]).toEqual([0, 'layers.1']);
});

test('a module with one wrong kernel fails at its stage, and the repeat command shows it again', async () => {
  const cwd = tempFolder({ 'my kernels.mjs': NO_EPS });
  const args = [
    'model',
    'qwen3-tiny',
    '--backend',
    './my kernels.mjs',
    '--tokens',
    '5,6',
    '--layers',
    '1',
    '--seed',
    '3',
  ];
  expect((await runCli(args, { cwd })).status).toBe(3);
  const { status, report } = await runForReport([...args, '--fill'], { cwd });
  const [finding] = report.findings;
  expect([status, finding.name]).toEqual([1, 'layers.1.mixer_norm']);
  expect(finding.diagnosis).toMatch(/eps/);
  const again = await runProgram('sh', ['-c', finding.repeat.replace('opdiff', '"$0" "$1"'), process.execPath, CLI], {
    cwd,
  });
  expect(again.stdout).toContain(/got \S+/.exec(finding.reason)[0]);
});

test.each([
  [['qwen3-tini'], /Did you mean "qwen3-tiny"/],
  [['./absent'], /absent: no such file/],
  [['qwen3', '--tokens', '1,131'], /token 131 .* outside the vocabulary/],
  [['qwen3', '--tokens', '1,x'], /whole numbers/],
  [['qwen3', '--generate', '5000', '--dump', 'a.st'], /context of 4096 positions/],
  [['qwen3-0.6b', '--prompt-length', '40000'], /fit for 1766/],
  [['qwen3', '--layers', '2'], /no layer 2/],
  [['qwen3', '--w-type', 'q4k'], /Did you mean "q4_k"/],
  [['--dump', 'a.st'], /--dump needs one model/],
])('model %j is bad usage', async (args, message) => {
  const cwd = tempFolder();
  const { status, stderr } = await runCli(['model', ...args, '--backend', 'cpu'], { cwd });
  expect([status, existsSync(join(cwd, 'a.st'))]).toEqual([2, false]);
  expect(stderr).toMatch(message);
});
