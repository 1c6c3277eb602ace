import { CONTRACT_NAMES } from '@opdiff/contracts/budgets';
import type { Report } from '@opdiff/harness/report';
import { expect, test } from 'vitest';
import { CLI, runCli, runForReport, runProgram, tempFolder } from '../support/cli.ts';
import { describeGolden, goldenPath } from '../support/golden.ts';
import { matvecModule, printed } from '../support/modules.ts';
import { hostEngine, WEBGL_ENGINE } from './engines.ts';

function statuses({ results }: Report) {
  return Object.fromEntries(results.map(({ name, status }) => [name, status]));
}

function measuresOf({ results }: Report, contract: string) {
  const measures = results.find(({ name }) => name === contract)?.measures ?? [];
  return Object.fromEntries(measures.map((measure) => [measure.counter, measure]));
}

function runEngine(source: string, ...args: string[]) {
  const cwd = tempFolder({ 'mine.ts': source });
  return runForReport(['contracts', '--engine', './mine.ts', ...args], { cwd });
}

test('the example engine keeps all seven contracts, in order', async () => {
  const outcome = await runForReport(['contracts', '--engine', 'examples/engine/engine.ts']);
  const passed = outcome.report.results.filter(({ status }) => status === 'pass').map(({ name }) => name);
  expect(passed, printed(outcome)).toEqual(CONTRACT_NAMES);
  expect(outcome.status).toBe(0);
});

test('a broken budget shows the count, the budget and the lines that spent it, and its command repeats it', async () => {
  const args = ['contracts', '--engine', 'examples/engine/buggy.ts', '--contract', 'device_greedy'];
  const { status, stdout, report } = await runForReport(args);
  expect(status).toBe(1);
  expect(measuresOf(report, 'device_greedy').readback_bytes).toMatchObject({ count: 32 * 64 * 4, budget: 32 * 4 });
  expect(stdout).toMatch(/examples\/engine\/sequence\.ts:\d+/);
  const repeat = report.findings[0].repeat.replace(/^opdiff/, `node ${CLI}`);
  expect((await runProgram('sh', ['-c', repeat])).status).toBe(1);
  expect((await runCli([...args, '--budget', 'device_greedy.readback_bytes=8192'])).status).toBe(0);
});

test('what an engine leaves out is a skip with its reason', async () => {
  const { status, report } = await runEngine(hostEngine());
  expect(statuses(report)).toMatchObject({
    steady_decode: 'pass',
    state: 'pass',
    'state.reset': 'skip',
    leaks: 'pass',
  });
  expect(report.results.find(({ name }) => name === 'replay')?.reason).toContain('directStep()');
  expect(status).toBe(0);
});

test.each([
  ['tensor_bytes', 'globalThis.kept = new Float32Array(1000)', 4 * 4000],
  ['heap_bytes', 'globalThis.kept = new Array(2000).fill(0.5)', 4 * 8 * 2000],
])('%s: what a token allocates on the host is measured', async (counter, inGreedy, bytes) => {
  const { status, report } = await runEngine(hostEngine({ inGreedy }), '--contract', 'steady_decode');
  const { count, budget } = measuresOf(report, 'steady_decode')[counter];
  expect(count).toBeGreaterThanOrEqual(bytes);
  expect(count).toBeLessThanOrEqual(2 * bytes + budget);
  expect(status).toBe(1);
});

test.each([
  ['throws', "throw new Error('no luck')", /no luck \(at mine\.ts:2/],
  ['crashes', "process.kill(process.pid, 'SIGSEGV')", /SIGSEGV/],
  ['hangs', 'for (;;)', /hung/],
])('an engine that %s costs one contract', async (_, code, reason) => {
  // The state contract asks for the smallest cache.
  const source = hostEngine({ inLoad: `if (capacity === 10) ${code}` });
  const { status, report } = await runEngine(source, '--contract', 'state', '--contract', 'leaks', '--timeout', '4000');
  expect(statuses(report)).toEqual({ state: 'error', leaks: 'pass' });
  expect(report.findings).toMatchObject([{ name: 'state', reason: expect.stringMatching(reason) }]);
  expect(status).toBe(1);
});

test('an engine gets a preset as files, and is judged against that model', async () => {
  const inLoad = "require('node:fs').accessSync(checkpoint + '/config.json')";
  const { report } = await runEngine(hostEngine({ inLoad }), 'qwen3-tiny', '--contract', 'prefill_readback');
  expect(report.results[0]).toMatchObject({ case: 'qwen3-tiny', status: 'fail' });
});

test("WebGL's meter counts what was counted by hand, and names the user's lines from a page", async () => {
  const counts = { allocations: 2, allocated_bytes: 96 + 20, live_bytes: 96, uploads: 2, upload_bytes: 32 + 20 };
  const budgets = Object.keys(counts).flatMap((counter) => ['--budget', `prefill_readback.${counter}=0`]);
  const { report } = await runEngine(WEBGL_ENGINE, '--contract', 'prefill_readback', ...budgets);
  const measures = measuresOf(report, 'prefill_readback');
  for (const [counter, count] of Object.entries(counts)) expect(measures[counter]).toMatchObject({ count });
  expect(measures.readbacks).toMatchObject({ count: 2, sites: ['mine.ts:14'] });
  expect(measures.readback_bytes).toMatchObject({ count: 32 });
  expect(measures.live_bytes.sites).toEqual(['mine.ts:5']);
});

test('a backend that lacks ops is a skip, and runs with --fill', async () => {
  const cwd = tempFolder({ 'mine.ts': matvecModule() });
  const args = ['contracts', 'lfm2-tiny', '--backend', './mine.ts', '--contract', 'state'];
  const alone = await runForReport(args, { cwd });
  expect(alone.report.results).toMatchObject([{ status: 'skip', reason: expect.stringContaining('--fill') }]);
  expect(alone.status).toBe(3);
  expect(statuses((await runForReport([...args, '--fill'], { cwd })).report)).toEqual({ state: 'pass' });
});

test('shards share out the contracts', async () => {
  const shards = await Promise.all(['1/2', '2/2'].map((shard) => runEngine(hostEngine(), '--shard', shard)));
  const names = shards.flatMap(({ report }) => report.results.map(({ name }) => name));
  expect(names.filter((name) => !name.includes('.')).sort()).toEqual([...CONTRACT_NAMES].sort());
});

test('the gate runs contracts under the budgets of its config', async () => {
  const config = {
    backends: ['cpu'],
    suites: ['contract'],
    checkpoints: ['qwen3-tiny'],
    budgets: { prefill_readback: { uploads: 0 } },
  };
  const cwd = tempFolder({ 'opdiff.config.json': JSON.stringify(config) });
  const outcome = await runCli(['gate', '--shard', '1/7'], { cwd });
  expect(outcome.stdout).toContain('--budget prefill_readback.uploads=0');
  expect(outcome.status).toBe(1);
});

test.each([
  [['./absent.gguf'], /absent\.gguf/],
  [['--contract', 'leak'], /Did you mean "leaks"/],
  [['--budget', 'steady_decode.submits=2'], /Did you mean "submissions"/],
  [['--budget', 'readbacks=2'], /CONTRACT\.COUNTER=N/],
  [['--engine', 'examples/host/kernels.ts'], /give it to --backend/],
])('%j is exit 2', async (args, message) => {
  const { status, stderr } = await runCli(['contracts', '--backend', 'cpu', ...args]);
  expect(stderr).toMatch(message);
  expect(status).toBe(2);
});

describeGolden('a checkpoint', () => {
  test('is sent to the backend, and gives the right logits', async () => {
    const args = ['contracts', goldenPath('hf', 'qwen3_5'), '--backend', 'cpu', '--contract', 'prefill_readback'];
    expect(statuses((await runForReport(args)).report)).toEqual({ prefill_readback: 'pass' });
  });
});
