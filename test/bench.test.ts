import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createHostDevice } from '@opdiff/backends/host/device';
import { webgpuBackend } from '@opdiff/backends/webgpu/index';
import { Rotation } from '@opdiff/harness/bench/rotation';
import { bytesMoved } from '@opdiff/harness/bench/workload';
import { makeCase } from '@opdiff/harness/case';
import { parseCase } from '@opdiff/harness/case-id';
import { drawCase } from '@opdiff/harness/trial/draw';
import { ALL_OPS } from '@opdiff/ops/index';
import { expect, onTestFinished, test, vi } from 'vitest';
import { runCli, runForReport, startCli, tempFolder } from './support/cli.ts';
import { matvecModule, printed } from './support/modules.ts';
import { startDevice } from './webgpu/support.ts';

const SMALL = ['--case', 'matvec:rows=8,cols=70', '--working-set', '8k'];
const BUGGY = ['--backend', 'examples/host/buggy.ts'];
const SHORT_RUN = ['--model', 'qwen3-tiny', '--prompt-length', '3', '--generate', '2'];

test('every shape is a valid case', () => {
  for (const spec of ALL_OPS) {
    const { shapes = [], large = [] } = spec.workload ?? {};
    for (const shape of [...shapes, ...large]) expect(makeCase(spec, shape).params).toMatchObject(shape);
  }
});

test.each([
  ['matvec:rows=10,cols=512,w_type=q4_k', 10 * 2 * 144 + 512 * 4 + 10 * 4, 2 * 10 * 512],
  // Two queries see 4 and 5 of the 100 positions.
  ['attention:tokens=2,heads=2,kv_heads=1,head_dim=8,capacity=100,cache_len=3', 2 * 5 * 32 + 2 * 4 * 32, 9 * 2 * 8 * 4],
  ['kv_cache_append_head_major:kv_heads=1,head_dim=8,capacity=100,new_tokens=2', 4 * 2 * 32, undefined],
  ['short_conv:tokens=1,channels=8,width=3', 32 + 3 * 32 + 2 * 2 * 32 + 32, 48],
])('the bytes and operations of %s are those worked by hand', (id, bytes, flops) => {
  const testCase = parseCase(id, ALL_OPS);
  expect([bytesMoved(testCase), testCase.spec.workload.flops?.(testCase.params)]).toEqual([bytes, flops]);
});

test.each([
  [0.001, 'fast'],
  [7, 'slow'],
])('at %d ms a call, a %s kernel goes round all copies, and is timed by the device', async (callMs) => {
  const seen = [];
  const device = await createHostDevice({ name: 'spy', ops: { matvec: ({ w }) => void seen.push(w.buffer) } });
  device.time = async (program, runs) => {
    const before = seen.length;
    for (let run = 0; run < runs; run++) await device.run(program);
    return (seen.length - before) * callMs;
  };
  const rotation = new Rotation(device);
  await rotation.load(drawCase(parseCase('matvec:rows=1,cols=1', ALL_OPS), 0), undefined, 9);
  expect((await rotation.measure({ leastMs: 0, maxMs: 0 })).medianMs).toBeCloseTo(callMs, 9);
  expect(new Set(seen.slice(1, 10)).size).toBe(9);
  expect(seen.slice(10, 19).every((buffer, index) => buffer === seen[1 + index])).toBe(true);
});

test.each([
  ['zero', 0, 0],
  ['zero at the start only', 0, 5000],
  ['the same twice', 5000, 5000],
])('timestamps that read %s leave the timing to the wall clock', async (_, start, end) => {
  const device = await startDevice({
    ...webgpuBackend,
    setup() {
      const stamps = BigUint64Array.of(BigInt(start), BigInt(end));
      const resolve = vi.spyOn(GPUCommandEncoder.prototype, 'resolveQuerySet');
      resolve.mockImplementation(() => {
        const mapped = vi.spyOn(GPUBuffer.prototype, 'getMappedRange');
        mapped.mockReturnValueOnce(stamps.buffer.slice(0));
      });
      onTestFinished(() => void vi.restoreAllMocks());
    },
  });
  const rotation = new Rotation(device);
  await rotation.load(drawCase(parseCase('matvec:rows=1,cols=1', ALL_OPS), 0), undefined, 1);
  expect((await rotation.measure({ leastMs: 0, maxMs: 0 })).minMs).toBeGreaterThan(0);
  expect(GPUCommandEncoder.prototype.resolveQuerySet).toHaveBeenCalledOnce();
  expect(rotation.clock).toBe('wall');
  expect(await device.timeCopy?.(1024, 1)).toBeGreaterThan(0);
});

test('a right kernel gets figures and a wrong one none; neither it nor a slowdown gates', async () => {
  const first = await runForReport(['bench', '--backend', 'cpu', ...BUGGY, ...SMALL]);
  expect(first.status, printed(first)).toBe(0);
  const [right, wrong] = first.report.results;
  expect(right).toMatchObject({ backend: 'cpu', status: 'pass', bytes: 2552, flops: 1120, workingSetBytes: 4 * 2552 });
  expect(right.gbPerSecond * right.medianMs * 1e6).toBeCloseTo(2552);
  expect(right.copyShare * first.report.backends[0].copyGbPerSecond).toBeCloseTo(right.gbPerSecond);
  expect(wrong).toMatchObject({ backend: 'host-buggy', status: 'fail', reason: expect.stringContaining('y[') });
  expect(wrong).not.toHaveProperty('medianMs');
  expect(first.stdout).toContain('gets no time');

  const earlier = { ...first.report, processor: 'abacus', results: [{ ...right, medianMs: 1e-9 }] };
  const file = join(tempFolder({ 'figures.json': JSON.stringify(earlier) }), 'figures.json');
  const second = await runCli(['bench', '--backend', 'cpu', ...SMALL, '--compare', file, '--json', file]);
  expect(second.status, printed(second)).toBe(0);
  expect(second.stdout).toContain('other hardware: abacus');
  const [again] = JSON.parse(readFileSync(file, 'utf8')).results;
  expect((again.speedup * again.medianMs) / 1e-9).toBeCloseTo(1);
});

const MATVEC = `const matvec = (w, x, y) =>
  y.forEach((_, row) => (y[row] = x.reduce((sum, value, col) => sum + value * w[row * x.length + col], 0)));`;
const REPLAYING = `${MATVEC}
  const remembering = (keyOf, answers = new Map()) => ({ w, x, y }, params, context) => {
    const key = keyOf(x, params, context);
    if (answers.has(key)) return y.set(answers.get(key));
    matvec(w, x, y);
    answers.set(key, y.slice());
  };
  const pack = (w) => w.slice();
  let [calls, last] = [0];
  export default { name: 'replays', ops: { matvec: [
    { name: 'by array', run: remembering((x) => x) },
    { name: 'by shape', run: remembering((x, { rows, input }) => rows + input) },
    { name: 'by its pack', pack, run: remembering((x, params, { packed }) => packed) },
    { name: 'tires', run: ({ w, x, y }) => ++calls < 5 && matvec(w, x, y) },
    { name: 'sees its answer', run({ w, x, y }) { if (y[0] !== last) matvec(w, x, y); last = y[0]; } },
    { name: 'honest', pack, run: ({ x, y }, params, { packed }) => matvec(packed, x, y) },
  ] } };`;

test('a kernel that replays an old answer gets no time, and one that packs its weights does', async () => {
  const cwd = tempFolder({ 'replays.mjs': REPLAYING });
  const { report } = await runForReport(['bench', '--backend', './replays.mjs', ...SMALL], { cwd });
  expect(report.results.pop()).toMatchObject({ kernel: 'honest', status: 'pass' });
  const seen = report.results.map(({ status, medianMs, reason }) => [status, medianMs, reason]);
  expect(seen).toEqual(Array(5).fill(['fail', undefined, expect.stringContaining('after the timed calls')]));
});

test('a model gets no time from a kernel that replays an old answer', async () => {
  const module = `${MATVEC} const seen = new WeakSet();
    export default { ops: { matvec({ w, x, y }) { if (!seen.has(y)) matvec(w, x, y); seen.add(y); } } };`;
  const cwd = tempFolder({ 'replays.mjs': module });
  const { report } = await runForReport(['bench', '--backend', './replays.mjs', '--fill', ...SHORT_RUN], { cwd });
  const failure = { status: 'fail', reason: expect.stringMatching(/^matvec:.*after the timed calls/) };
  expect(report.results).toMatchObject([failure, failure]);
});

test('Ctrl-C blames no kernel, and leaves the baseline alone', async () => {
  const stalls = `if (process.env.STALL) { (await import('node:fs')).writeFileSync('stalled', ''); for (;;); }`;
  const cwd = tempFolder({ 'k.mjs': matvecModule(stalls) });
  const args = ['bench', '--backend', './k.mjs', ...SMALL, '--timeout', '300000', '--json', 'figures.json'];
  await runCli(args, { cwd });
  const baseline = readFileSync(join(cwd, 'figures.json'), 'utf8');
  const { child, finished } = startCli([...args, '--compare', './figures.json'], { cwd, env: { STALL: '1' } });
  await vi.waitUntil(() => existsSync(join(cwd, 'stalled')), { timeout: 120_000 });
  child.kill('SIGINT');
  const outcome = await finished;
  expect(outcome).toMatchObject({ status: 130, stderr: expect.stringContaining('keeps its earlier figures') });
  expect(outcome.stdout).not.toMatch(/gets no time|failed|has no time/);
  expect(readFileSync(join(cwd, 'figures.json'), 'utf8')).toBe(baseline);
});

test('a model gets tokens a second, unless one of its kernels is wrong', async () => {
  const { report } = await runForReport(['bench', '--backend', 'cpu', ...BUGGY, '--fill', ...SHORT_RUN]);
  const [prefill, decode, ...buggy] = report.results;
  expect(prefill.tokensPerSecond * prefill.medianMs).toBeCloseTo(3000);
  expect(decode.tokensPerSecond * decode.medianMs).toBeCloseTo(1000);
  expect(decode.callsPerToken).toBeGreaterThan(10);
  expect(buggy.map(({ status, medianMs }) => [status, medianMs])).toEqual(Array(2).fill(['fail', undefined]));
  expect(buggy[0].reason).toMatch(/^matvec:/);
});

test('a block without a kernel is timed as its program', async () => {
  const { report } = await runForReport([
    'bench',
    '--backend',
    'cpu',
    '--case',
    'paged_attention_block',
    '--working-set',
    '8k',
  ]);
  expect(report.results).toMatchObject([{ kernel: 'program', status: 'pass', medianMs: expect.any(Number) }]);
});

test('a kernel that crashes while it is timed loses that figure alone', async () => {
  const crash = 'if (rows === 1 && (globalThis.calls = (globalThis.calls ?? 0) + 1) > 2) process.exit(9)';
  const cwd = tempFolder({ 'mine.js': matvecModule(crash) });
  const { report } = await runForReport(['bench', '--backend', './mine.js', '--case', 'matvec:rows=1', ...SMALL], {
    cwd,
  });
  expect(report.results.map(({ status }) => status)).toEqual(['error', 'pass']);
});

test.each([
  [['--compare', 'package.json'], 'holds no figures'],
  [['--generate', '3'], 'add --model'],
])('bench %j is refused', async (args, message) => {
  const outcome = await runCli(['bench', '--backend', 'cpu', ...args]);
  expect([outcome.status, outcome.stderr]).toEqual([2, expect.stringContaining(message)]);
});
