import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Rotation } from '@opdiff/harness/bench/rotation';
import { parseCase } from '@opdiff/harness/case-id';
import { drawCase } from '@opdiff/harness/trial/draw';
import { ALL_OPS } from '@opdiff/ops/index';
import { expect, test } from 'vitest';
import { runForReport, tempFolder } from '../support/cli.ts';
import { nativeClient, nodeClient, startClient } from './support.ts';

const CASE = 'matvec:rows=3,cols=5';

test("bench labels a client's own time, compares it only with its like, and gives none to a replay", async () => {
  const kernel = `deviceMs: (repeat) => repeat / 1024, kernel(t, params, { kernel }) {
    if (kernel === 'replays' && t.y.floats.buffer.isDone) return;
    t.y.floats.buffer.isDone = true;
    matvec(t, params);
  }`;
  const ops = { matvec: [{ name: 'computes' }, { name: 'replays' }] };
  const backends = [nativeClient({ ops, timer: 'GPU events', gpu: true }, kernel), nodeClient()];
  // As written before clients had timers.
  const before = { suite: 'op', name: 'matvec', case: CASE, status: 'pass', clock: 'device', medianMs: 1 };
  const results = [
    { ...before, backend: 'native', kernel: 'computes' },
    { ...before, backend: 'mine' },
  ];
  const file = join(tempFolder(), 'before.json');
  writeFileSync(file, JSON.stringify({ schema: 1, kind: 'bench', processor: '', backends: [], results }));
  const args = ['bench', ...backends.flatMap((source) => ['--backend', source]), '--case', CASE, '--compare', file];
  const { report, stdout } = await runForReport(args);
  const [computes, replays, old] = report.results;
  expect(computes).toMatchObject({ status: 'pass', medianMs: 1 / 1024, timer: 'GPU events' });
  expect([computes.speedup, computes.copyShare, computes.includesTransfer]).toEqual([undefined, undefined, undefined]);
  expect(replays).toMatchObject({ status: 'fail', reason: expect.stringContaining('after the timed calls') });
  expect(old).toMatchObject({ status: 'pass', clock: 'wall', includesTransfer: true, speedup: 1 / old.medianMs });
  for (const words of ['GPU events (self-reported)', 'including transfer', 'No speedup for 1 case']) {
    expect(stdout).toContain(words);
  }
});

test.each([
  ['undefined', /nothing for the "device_ms"/],
  ['-1', /-1 for .* above 0/],
  ['NaN', /null for .* above 0/],
  ['"3"', /"3" for .* above 0/],
  ['0', /0 for .* "repeat": 1000/],
  ['1e9', /though the whole request took/],
])('a device_ms of %s is an error', async (given, message) => {
  const device = await startClient(nativeClient({ timer: 'mine' }, `kernel: matvec, deviceMs: () => ${given}`));
  const rotation = new Rotation(device);
  await rotation.load(drawCase(parseCase(CASE, ALL_OPS), 0), undefined, 1);
  await expect(rotation.measure({ leastMs: 0, maxMs: 0 })).rejects.toThrow(message);
});
