import { cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cpuBackend } from '@opdiff/backends/cpu/index';
import { openSafetensors } from '@opdiff/checkpoints/safetensors/read';
import { writeSafetensors } from '@opdiff/checkpoints/safetensors/write';
import { type ExportOptions, exportCases } from '@opdiff/core/export/export';
import { type JudgeOptions, judgeOutputs } from '@opdiff/core/export/judge';
import { lazy } from '@opdiff/core/suites/saved-case';
import { FULL_PRECISION } from '@opdiff/harness/precision';
import { exitStatus, type Report } from '@opdiff/harness/report';
import { zeroTensor } from '@opdiff/harness/tensor';
import { mergeReports } from '@opdiff/reports/merge';
import { describe, expect, test } from 'vitest';
import buggy from '../examples/host/buggy.ts';
import { manifestIn, runExport } from './export/runner.ts';
import { CLI, ROOT, runCli, runForReport, runProgram, tempFolder } from './support/cli.ts';
import { findPython } from './support/toolchains.ts';

const FULL = process.env.OPDIFF_FULL === '1';
const python = findPython();
const SMALL = ['matvec:rows=2,cols=3', 'matvec:rows=3,cols=4'];

type Folders = Pick<JudgeOptions, 'folder' | 'outputs'>;

function newFolders(): Folders {
  const root = tempFolder();
  return { folder: join(root, 'cases'), outputs: join(root, "a phone's outputs") };
}

function exportTo(folder: string, options: Partial<ExportOptions> = {}): Promise<string[]> {
  return exportCases({ folder, ops: { cases: SMALL }, declared: {}, opFlags: {}, ...options });
}

/** An export, with the right outputs. */
async function answered(options?: Partial<ExportOptions>): Promise<Folders> {
  const folders = newFolders();
  await exportTo(folders.folder, options);
  await runExport(cpuBackend, folders.folder, folders.outputs);
  return folders;
}

function edit(path: string, from: string | RegExp, to: string): void {
  const text = readFileSync(path, 'latin1');
  expect(text).toMatch(from);
  writeFileSync(path, text.replace(from, to), 'latin1');
}

function verdicts({ results }: Report): unknown[] {
  return results.map(({ case: id, kernel, status, reason, ratio, order }) => ({
    id,
    kernel,
    status,
    reason,
    ratio,
    order,
  }));
}

describe('the verdicts', () => {
  test('are those of run, with a diagnosis and a repeat command that works', async () => {
    const { folder, outputs } = newFolders();
    const flags = [
      'matvec',
      '--backend',
      'examples/host/buggy.ts',
      '--level',
      'quick',
      '--shard',
      '1/4',
      '--seed',
      '3',
    ];
    expect((await runCli(['export', folder, ...flags])).stdout).toMatch(/Wrote \d+ cases of 1 op to .*iB/);
    await runExport(buggy, folder, outputs);
    const report = await judgeOutputs({ folder, outputs });
    expect(verdicts(report)).toEqual(verdicts((await runForReport(['run', ...flags])).report));
    const [finding, ...others] = report.findings;
    expect(others).toEqual([]);
    expect(finding.diagnosis).toMatch(/^the last partial block of columns is left out/);
    expect(finding.cases).toContain(finding.smallest);
    expect(report.notes[0].text).toMatch(/guard bands.*changed inputs.*repeat/);

    const again = await runProgram('sh', ['-c', finding.repeat.replace('opdiff', `"${process.execPath}" "${CLI}"`)]);
    expect(again.status).toBe(1);
    expect(again.stdout).toContain('unconfirmed, as it rests on 1 case');
  });

  test.runIf(FULL)('are those of run for every op and convention of cpu', async () => {
    const { folder, outputs } = newFolders();
    const flags = ['--backend', 'cpu', '--level', 'quick', '--shard', '2/3'];
    await runCli(['export', folder, ...flags]);
    await runExport(cpuBackend, folder, outputs);
    const { report } = await runForReport(['judge', folder, outputs]);
    const ran = (await runForReport(['run', ...flags])).report;
    const ops = new Set(manifestIn(folder).kernels.map(({ op }) => op));
    const exported = (each: Report): Report => ({ ...each, results: each.results.filter(({ name }) => ops.has(name)) });
    expect(verdicts(exported(report))).toEqual(verdicts(exported(ran)));
  });

  test('are given for a folder of version 1, with quantized, bf16, strided, in-place and updated operands', async () => {
    const folders = { ...newFolders(), folder: join(ROOT, 'test/export/version-1') };
    await runExport(cpuBackend, folders.folder, folders.outputs);
    expect((await judgeOutputs(folders)).summary).toEqual({ pass: 3, fail: 0, error: 0, skip: 0 });

    const padded = join(folders.outputs, manifestIn(folders.folder).cases[1].file);
    edit(padded, /.{2}$/s, '\0\0');
    const { results } = await judgeOutputs(folders);
    expect(results[1].reason).toMatch(/padding after row 1 of y/);
  });

  test.runIf(python)('on the example runner are passes, and skips for what it lacks', async () => {
    const { folder, outputs } = newFolders();
    const softmax = ['cols=70,strided=true,scale=0.5', 'cols=1,in_place=true', 'cols=1,act_type=bf16', 'cols=2'];
    const cases = [...SMALL, 'argmax:cols=3', ...softmax.map((params) => `softmax:rows=3,${params}`)];
    const flags = ['--accepts', 'act_type=f32,bf16', '--params', 'cols=1,3,4,70', '--precision', 'accumulate=f32'];
    await runCli(['export', folder, ...flags, ...cases.flatMap((id) => ['--case', id])]);
    expect((await runProgram(python as string, ['examples/export/runner.py', folder, outputs])).status).toBe(0);
    for (const stray of ['.DS_Store', 'Thumbs.db', `._${readdirSync(outputs)[0]}`])
      for (const place of [folder, outputs]) writeFileSync(join(place, stray), 'stray');
    const report = await judgeOutputs({ folder, outputs });
    expect(exitStatus(report)).toBe(0);
    const told = report.results.map(({ status, reason }) => reason ?? status);
    expect(told.join('; ')).toBe(
      'pass; pass; not implemented; pass; pass; numpy has no BF16; takes only cols=1, 3, 4, 70',
    );
  });

  test('follow a precision that is declared only to judge, which says what the export lacks for it', async () => {
    const folders = newFolders();
    await exportTo(folders.folder, { ops: { ops: ['matvec'] }, shard: { index: 1, count: 64 } });
    await runExport(cpuBackend, folders.folder, folders.outputs);
    const { results, notes } = await judgeOutputs({ ...folders, precision: { ...FULL_PRECISION, weights: 'f16' } });
    expect(results.find(({ status }) => status === 'pass')?.precision?.weights).toBe('f16');
    expect(notes.at(-1)?.text).toMatch(/that the export lacks.*export again with --precision weights=f16$/);
  });

  test("on a user's op need its spec, and use the files' inputs if the op now draws others", async () => {
    const spec = (scale: number): string => `
      import { OpSpec, param } from 'opdiff';
      const shape = ({ n }) => ({ n });
      export class Copy extends OpSpec {
        name = 'softmax'; formula = 'y = x'; bound = 'exact';
        params = { n: param.size('length', { default: 2, drawUpTo: 4 }) };
        operands = { x: { access: 'read', type: 'f32', shape }, y: { access: 'write', type: 'f32', shape } };
        families = { ramp: { about: 'a ramp', draw: ({ n }) => ({ x: Array.from({ length: n }, (_, i) => ${scale} + i) }) } };
        cases = [{ why: 'two', n: 2 }];
        reference({ x }) { return { y: { value: Float64Array.from(x.data) } }; }
      }
      export default { specs: [Copy], ops: { softmax() {} } };`;
    const cwd = tempFolder({ 'then.ts': spec(1), 'now.ts': spec(2) });
    const exported = await runCli(['export', 'cases', '--backend', './then.ts', '--case', 'softmax:n=3'], { cwd });
    expect(exported.stderr).toBe('');
    const folders = { folder: join(cwd, 'cases'), outputs: join(cwd, 'out') };
    const copy = ({ x, y }: Record<string, Float32Array>): void => y.set(x);
    await runExport({ name: 'copy', ops: { softmax: copy } }, folders.folder, folders.outputs);
    await expect(judgeOutputs(folders)).rejects.toThrow('Add --backend ./then.ts');
    const { status, stdout } = await runCli(['judge', 'cases', 'out', '--backend', './now.ts'], { cwd });
    expect(status).toBe(0);
    expect(stdout).toContain('the inputs of 1 case differ');
  });
});

describe('an output', () => {
  const write = (path: string, name: string, dtype: 'f32' | 'f64', shape: number[]): Promise<void> =>
    writeSafetensors(path, [lazy(name, zeroTensor(dtype, shape))]);

  test.each<[string, (path: string) => unknown]>([
    ['the output file is missing', (path) => rmSync(path)],
    ['the file is empty\n', (path) => writeFileSync(path, '')],
    ['truncated', (path) => writeFileSync(path, readFileSync(path).subarray(0, -1))],
    ['4 bytes more than its header lists', (path) => writeFileSync(path, 'more', { flag: 'a' })],
    ['not a safetensors file', (path) => writeFileSync(path, 'some words of text')],
    ['no tensor output.y; it has y', (path) => write(path, 'y', 'f32', [2])],
    ['the dtype F64, and must have F32', (path) => write(path, 'output.y', 'f64', [2])],
    ['the shape [1, 2], and must have [2]', (path) => write(path, 'output.y', 'f32', [1, 2])],
    ['another case or seed', (path) => writeSafetensors(path, [], { seed: '9' })],
    ['out of memory', (path) => writeSafetensors(path, [], { error: 'out of memory' })],
  ])("is that case's error: %s", async (reason, damage) => {
    const folders = await answered();
    await damage(join(folders.outputs, manifestIn(folders.folder).cases[0].file));
    const report = await judgeOutputs(folders);
    expect(report.results.map(({ status }) => status)).toEqual(['error', 'pass']);
    expect(report.findings[0].reason).toContain(reason);
    expect(exitStatus(report)).toBe(1);
  });

  test('of another export, or in no folder, gets no verdict; and an empty folder is red', async () => {
    const { folder, outputs } = await answered();
    const other = await answered({ seed: 1 });
    await expect(judgeOutputs({ folder, outputs: other.outputs })).rejects.toThrow('outputs of another export');
    await expect(judgeOutputs({ folder, outputs: folder })).rejects.toThrow('is the export itself');
    await expect(judgeOutputs({ folder, outputs: `${outputs}-none` })).rejects.toThrow('cannot read');
    await expect(judgeOutputs({ folder: outputs, outputs: folder })).rejects.toThrow('it has no manifest.json');
    const { summary, findings } = await judgeOutputs({ folder, outputs: tempFolder() });
    expect([summary.error, findings.length]).toEqual([2, 1]);
  });

  test('that skips every case of a kernel leaves it unchecked, in merged shards too', async () => {
    const parts = [];
    for (const index of [1, 2]) {
      const { folder, outputs } = newFolders();
      const plan = { ops: { ops: ['argmax'], randomCases: 0 }, declared: { params: { rows: [2], cols: [3] } } };
      await exportTo(folder, { ...plan, level: 'quick', shard: { index, count: 2 } });
      for (const { file } of manifestIn(folder).cases) await writeSafetensors(join(outputs, file), [], { skip: 'hot' });
      parts.push({ file: folder, report: await judgeOutputs({ folder, outputs }) });
    }
    const { results, notes } = mergeReports(parts);
    expect(results[0]).toMatchObject({ status: 'skip', reason: 'hot' });
    expect(notes.find(({ kind }) => kind === 'unchecked')?.text).toContain('no case got a verdict');
  });
});

describe('the folder', () => {
  test('holds the inputs and what outputs start as, and no results', async () => {
    const { folder } = await answered();
    const file = await openSafetensors(join(folder, manifestIn(folder).cases[0].file));
    await file.close();
    expect(file.names()).toEqual(['input.w', 'input.x', 'dirty.y']);
    expect(file.metadata).toMatchObject({ format: 'opdiff-case', case: SMALL[0], seed: '0' });
  });

  test.each<[string, string | RegExp, string]>([
    ['this export has version 2', '"version": 1', '"version": 2'],
    ['disagree on "seed"', '"seed": 0', '"seed": 1'],
    ['disagree on "params"', '"poison":"huge"', '"poison":"nan"'],
    ['the op has no param tile', '"params":{"rows"', '"params":{"tile":4,"rows"'],
    ['its operands differ', '"shape":[2,3]', '"shape":[3,2]'],
    ['this opdiff has no op matvec2', /"op":"matvec"/g, '"op":"matvec2"'],
    ['the name of a file in the folder', '"file":"', '"file":"../'],
    ['the file now lists 1', /\{"id".*,\n/, ''],
    ['not valid JSON', /}\n$/, ''],
  ])('is refused if its manifest is edited: %s', async (message, from, to) => {
    const folders = await answered();
    edit(join(folders.folder, 'manifest.json'), from, to);
    await expect(judgeOutputs(folders)).rejects.toThrow(message);
  });

  test('is refused if a case is edited, and that file is not replaced', async () => {
    const folders = await answered();
    edit(join(folders.folder, manifestIn(folders.folder).cases[1].file), /.{4}$/s, 'edit');
    await expect(judgeOutputs(folders)).rejects.toThrow('was edited or damaged');
    await expect(exportTo(folders.folder)).rejects.toThrow('edited since');
  });

  test('replaces an earlier export, and nothing else', async () => {
    const { folder, outputs } = await answered();
    cpSync(outputs, join(folder, 'outputs'), { recursive: true });
    await exportTo(folder, { ops: { cases: [SMALL[1]] } });
    expect(readdirSync(folder)).toEqual([manifestIn(folder).cases[0].file, 'manifest.json', 'outputs']);
    await expect(exportTo(outputs)).rejects.toThrow('did not write');
    await expect(exportTo(tempFolder({ 'manifest.json': '{"name": "an app"}' }))).rejects.toThrow('did not write');
  });

  test('is left as it was by an interrupt, and by an export that is too large', async () => {
    const interrupted = (folder: string): Promise<unknown> => {
      const controller = new AbortController();
      const progress = (label: string): void => void (label.includes(SMALL[1]) && controller.abort());
      return exportTo(folder, { seed: 1, signal: controller.signal, progress });
    };
    const { folder } = await answered();
    const before = readdirSync(folder);
    await expect(interrupted(folder)).rejects.toThrow('nothing was exported');
    expect(readdirSync(folder)).toEqual(before);
    const fresh = join(folder, 'fresh');
    await expect(interrupted(fresh)).rejects.toThrow('nothing was exported');
    await expect(exportTo(fresh, { maxSize: 1024 })).rejects.toThrow('over the limit of 1 KiB');
    expect(existsSync(fresh)).toBe(false);
  });

  test.each([
    [{ accepts: { w_type: ['q4k'] } }, 'Did you mean "q4_k"'],
    [{ accepts: { pairing: ['interleaved'] } }, 'unknown param "pairing"'],
    [{ params: { act_type: ['f16'] } }, 'is a convention'],
  ])('is not written for the declarations %j', async (declared, message) => {
    await expect(exportTo(newFolders().folder, { declared })).rejects.toThrow(message);
  });
});
