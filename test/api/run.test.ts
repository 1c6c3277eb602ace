import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { openSafetensors } from '@opdiff/checkpoints/safetensors/read';
import { BackendAbsent, exitStatus, run, UsageError } from 'opdiff';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { tempFolder } from '../support/cli.ts';
import { matvecModule } from '../support/modules.ts';
import { matvecBackend, tailDropped } from './support.ts';

const cases = ['matvec:rows=3,cols=65'];
const mine = matvecBackend('in-process');

test('one call takes a built-in name, a file and an object', async () => {
  const file = pathToFileURL(join(tempFolder({ 'mine.ts': matvecModule() }), 'mine.ts'));
  const { results } = await run({ backends: ['cpu', file, mine], cases, seed: 7 });
  expect(results.map(({ backend, status }) => [backend, status])).toEqual([
    ['cpu', 'pass'],
    ['mine', 'pass'],
    ['in-process', 'pass'],
  ]);
});

test('an absent backend is a skip, unless it is required', async () => {
  const backends = [{ ...mine, setup: () => Promise.reject(new BackendAbsent('no such device')) }];
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv('OPDIFF_REQUIRE', undefined);
  expect((await run({ backends, cases })).results).toMatchObject([
    { status: 'skip', reason: expect.stringContaining('no such device') },
  ]);
  await expect(run({ backends, cases, require: true })).rejects.toThrow(BackendAbsent);
  vi.stubEnv('OPDIFF_REQUIRE', '1');
  await expect(run({ backends, cases })).rejects.toThrow(BackendAbsent);
});

test('a backend whose own setup fails is a rejection, and a kernel that takes nothing is status 3', async () => {
  const broken = { ...mine, setup: () => Promise.reject(new TypeError('oops')) };
  await expect(run({ backends: [broken], cases })).rejects.toThrow(/in-process is broken: setup\(\) failed: oops/);
  const ops = { ...mine.ops, silu_mul: { supports: () => 'never', run() {} } };
  expect(exitStatus(await run({ backends: [{ ops }], ops: ['matvec', 'silu_mul'], cases: 0 }))).toBe(3);
});

test('a signal ends the run, and the report says so', async () => {
  const controller = new AbortController();
  const backend = matvecBackend('aborts', (cols) => {
    controller.abort();
    return cols;
  });
  expect(await run({ backends: [backend], signal: controller.signal })).toMatchObject({ complete: false });
});

test.each([
  [{ backend: ['cpu'] }, /unknown option "backend".*"backends"/],
  [{ backends: [] }, /backends in the options of run\(\) must be a list of one or more/],
  [{ backends: [undefined] }, /a backend is a name, a path or/],
  [{ backends: [{ ops: { matvek() {} } }] }, /unknown op "matvek".*"matvec"/],
  [{ backends: [{ ...mine, kind: 'webgl' }] }, /give the path of its module/],
  [{ ops: [] }, /one or more op names/],
  [{ ops: ['matvek'] }, /unknown op "matvek"/],
  [{ cases: ['matvec:rows=0'] }, /rows must be a whole number/],
  [{ seed: -1 }, /seed in the options of run\(\) must be a whole number/],
  [{ shard: { index: 3, count: 2 } }, /index from 1 to count/],
])('%o is refused', async (options, message) => {
  const running = run({ backends: [mine], ...options });
  await expect(running).rejects.toThrow(UsageError);
  await expect(running).rejects.toThrow(message);
});

describe('saved failures', () => {
  test('hold the smallest case, from which the failure can be worked out again', async () => {
    const saveFailures = join(tempFolder(), 'not/yet/there');
    const { findings } = await run({ backends: [tailDropped], ops: ['matvec'], cases: 0, seed: 3, saveFailures });
    expect(findings).toMatchObject([{ diagnosis: expect.stringContaining('last partial block') }]);
    const [{ savedAs, smallest, diagnosis, repeat }] = findings;
    const file = await openSafetensors(savedAs);
    onTestFinished(() => file.close());
    const metadata = { format: 'opdiff-case', version: '1', op: 'matvec', backend: 'no-tail', seed: '3' };
    expect(file.metadata).toMatchObject({ ...metadata, case: smallest, diagnosis, repeat });
    expect(JSON.parse(file.metadata.params)).toMatchObject({ rows: 1, cols: 1, w_type: 'f32' });
    const names = ['input.w', 'input.x', 'output.y', 'expected.y', 'radius.y'];
    expect(file.names().toSorted()).toEqual(names.toSorted());
    const [w, x, y, expected, radius] = await Promise.all(names.map(async (name) => (await file.read(name)).data[0]));
    expect([y, expected]).toEqual([0, w * x]);
    expect(radius).toBeLessThan(1e-6 * Math.abs(expected));
  });

  test('of a kernel that throws hold the inputs, quant blocks as bytes', async () => {
    const matvec = { accepts: { w_type: ['q8_0'] }, run: () => Promise.reject(new Error('not yet')) };
    const options = { cases: ['matvec:rows=1,cols=32,w_type=q8_0'], saveFailures: tempFolder() };
    const { findings } = await run({ backends: [{ name: '../odd name', ops: { matvec } }], ...options });
    expect(findings[0].savedAs.slice(options.saveFailures.length)).toMatch(/^\/_odd_name-matvec-\w+\.safetensors$/);
    const file = await openSafetensors(findings[0].savedAs);
    onTestFinished(() => file.close());
    expect(file.names().toSorted()).toEqual(['input.w', 'input.x']);
    expect(readFileSync(findings[0].savedAs, 'latin1')).toContain('"input.w":{"dtype":"U8","shape":[1,34]');
  });

  test.each(['file', 'file/below'])('are refused before the run where %s is no folder', async (path) => {
    const saveFailures = join(tempFolder({ file: '' }), path);
    await expect(run({ backends: [mine], cases, saveFailures })).rejects.toThrow(/cannot save failures in/);
  });
});
