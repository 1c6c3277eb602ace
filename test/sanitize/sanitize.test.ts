import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { backendTests, type PlannedBackend } from '@opdiff/core/testing/backend-tests';
import type { Report } from '@opdiff/harness/report';
import { expect, test } from 'vitest';
import { runCli, runForReport, tempFolder } from '../support/cli.ts';
import { printed } from '../support/modules.ts';
import { ASSUMES_32, RACY, rmsNormModule, SUBGROUPS, TREE } from './rms-norms.ts';

const CASES = ['rms_norm:rows=1,cols=3', 'rms_norm:rows=2,cols=65'];
const RUN = ['run', '--backend', './mine.mjs', ...CASES.flatMap((id) => ['--case', id])];
const NO_ADAPTER = { VK_ICD_FILENAMES: 'none.json', VK_DRIVER_FILES: undefined };

const READS_PAST = TREE.replace('var sum = 0.0;', 'var sum = 0.0 + select(0.0, weight[p.cols], KEPT);');

function folderWith(...module: Parameters<typeof rmsNormModule>): string {
  return tempFolder({ 'mine.mjs': rmsNormModule(...module) });
}

function toldBy({ findings }: Report): Record<string, string> {
  return Object.fromEntries(findings.map(({ kernel, reason, diagnosis }) => [kernel, `${reason} | ${diagnosis}`]));
}

test('each wrong RMS norm is one finding with its lines, and the right ones pass', async () => {
  const cwd = folderWith({
    tree: TREE,
    subgroups: SUBGROUPS,
    ...RACY,
    'assumes 32': ASSUMES_32,
    discards: READS_PAST.replace('KEPT', 'false'),
    'reads past': READS_PAST.replace('KEPT', 'true'),
    'writes past': TREE.replace(
      'partial[lane] = sum;',
      'partial[lane] = sum;\n  if (lane == 0) { partial[64 + lane] = 0; }',
    ),
  });
  const { status, report } = await runForReport(RUN, { cwd });
  expect(status).toBe(1);
  expect(report.findings).toHaveLength(7);
  expect(toldBy(report)).toEqual({
    'after the store': expect.stringMatching(/^race on partial.*line 17.*line 14.*between lines 14 and 17/),
    'in the tree': expect.stringMatching(/^race on partial.*line 17.*the loop at line 16/),
    'before reuse': expect.stringMatching(/^race on partial.*line 22.*line 20.*between lines 20 and 22/),
    'storage barrier': expect.stringMatching(/^race on partial.*storageBarrier.*does not order workgroup memory/),
    'assumes 32': expect.stringMatching(/^at subgroup size \d+ .*not .*32/),
    'reads past': expect.stringMatching(/out of bounds.*line 12.*reaches an output/),
    'writes past': expect.stringMatching(/out of bounds.*line 15/),
  });
  const right = report.results.filter((result) => result.status === 'pass' && result.case === CASES[1]);
  expect(right.map(({ kernel, sanitized }) => [kernel, sanitized])).toEqual([
    ['tree', [32]],
    ['subgroups', [4, 8, 16, 32, 64, 128]],
    ['discards', [32]],
  ]);
  expect(report.results).toHaveLength(10 * CASES.length);
});

test('a race that the real adapter never loses fails its repeat command, and passes with --no-sanitize', async () => {
  const cwd = folderWith({ racy: RACY['storage barrier'] });
  const [{ repeat }] = (await runForReport(RUN, { cwd })).report.findings;
  const args = repeat.replaceAll("'", '').split(' ').slice(1);
  expect(await runCli(args, { cwd })).toMatchObject({ status: 1, stdout: expect.stringContaining('race on partial') });
  const unchecked = await runCli([...args, '--no-sanitize'], { cwd });
  expect(unchecked.status, printed(unchecked)).toBe(0);
});

test('with no adapter, a module that needs f16 and one subgroup size runs on the checking adapter alone', async () => {
  const declines = `if (adapter.info.subgroupMinSize !== 32) throw Object.assign(new Error('no'), { name: 'BackendAbsent' })`;
  const cwd = folderWith({ fixed: `enable f16;${ASSUMES_32}` }, declines, "features: ['shader-f16', 'subgroups']");
  const { status, stdout, report } = await runForReport(RUN, { cwd, env: NO_ADAPTER });
  expect(status, stdout).toBe(0);
  expect(stdout).toContain('no real adapter ran');
  expect(report.results).toMatchObject(CASES.map((id) => ({ case: id, status: 'pass', sanitized: [32] })));
});

test('what the checking adapter does not cover is a loud skip', async () => {
  const setup = `const encoder = device.createCommandEncoder();
    const texture = device.createTexture({ size: [1], format: 'r32float', usage: GPUTextureUsage.COPY_SRC });
    encoder.copyTextureToBuffer({ texture }, { buffer: device.createBuffer({ size: 4, usage: 8 }) }, [1]);
    device.queue.submit([encoder.finish()])`;
  const { status, report } = await runForReport(RUN, { cwd: folderWith({ tree: TREE }, setup) });
  expect(status).toBe(0);
  expect(report.summary).toEqual({ pass: 2, fail: 0, error: 0, skip: 1 });
  expect(report.notes).toMatchObject([{ kind: 'not covered', text: expect.stringMatching(/not checked.*textures/) }]);
});

test('in a test runner, each kernel of a backend object has a test on the checking adapter', async () => {
  const cwd = folderWith({ right: TREE, racy: RACY['storage barrier'] });
  const { default: module } = await import(pathToFileURL(join(cwd, 'mine.mjs')).href);
  const backend = (await backendTests(module, { cases: [CASES[0]] })) as PlannedBackend;
  const verdicts = [];
  for (const { tests } of backend.groups) for (const { run } of tests) verdicts.push(await run());
  await backend.end();
  const race = { status: 'fail', text: expect.stringContaining('race on partial') };
  expect(verdicts).toMatchObject([{ status: 'pass' }, { status: 'pass' }, { status: 'pass' }, race]);
});
