import { appendFileSync, lstatSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { tempFolder } from '../../test/support/cli.ts';
import { hostileReport, sampleFinding, sampleReport, sampleResult } from '../../test/support/reports.ts';
import { checkOutputs } from './check-outputs.ts';
import type { GatedReport } from './gated.ts';
import { renderMarkdown } from './markdown.ts';
import { mergeReports } from './merge.ts';
import { readReport } from './read.ts';
import { reportOutputs, writeReports } from './write.ts';

describe('report files', () => {
  test('are written into new folders and through links, and read back', async () => {
    const folder = tempFolder({ 'real.json': '' });
    symlinkSync('real.json', join(folder, 'link.json'));
    const paths = { json: join(folder, 'link.json'), junit: join(folder, 'a/b/junit.xml') };
    await checkOutputs(reportOutputs(paths));
    expect(readFileSync(paths.json, 'utf8')).toBe('');
    const { gate: _, ...report } = hostileReport();
    await writeReports(hostileReport(), paths);
    expect(await readReport(join(folder, 'real.json'))).toEqual(report);
    expect(lstatSync(paths.json).isSymbolicLink()).toBe(true);
    expect(readdirSync(folder, { recursive: true }).sort()).toEqual([
      'a',
      'a/b',
      'a/b/junit.xml',
      'link.json',
      'real.json',
    ]);
  });

  test.each([
    [{ json: 'file/x.json' }, /--json report to .*x\.json: not a directory/],
    [{ html: '.' }, /--html report .*: it is a folder/],
    [{ json: 'same', markdown: 'same' }, /--json and --markdown both name/],
  ])('%o is refused before the run', async (names, message) => {
    const folder = tempFolder({ file: '' });
    const paths = Object.fromEntries(Object.entries(names).map(([format, name]) => [format, join(folder, name)]));
    await expect(checkOutputs(reportOutputs(paths))).rejects.toThrow(message);
  });

  test.each(['markdown', 'junit', 'html', 'unsealed'])(
    '%s is replaced only until a user adds to it',
    async (format) => {
      const path = join(tempFolder({}), 'report');
      const paths = { [format === 'unsealed' ? 'markdown' : format]: path };
      if (format === 'unsealed') appendFileSync(path, renderMarkdown(hostileReport()));
      else await writeReports(hostileReport(), paths);
      await checkOutputs(reportOutputs(paths));
      appendFileSync(path, '- todo: mend `matvec`\n');
      await expect(checkOutputs(reportOutputs(paths))).rejects.toThrow(/edited since/);
    },
  );

  test.each([
    ['{"schema": 2}', /r\.json:1:2: .*schema 2.*Upgrade opdiff/],
    ['{"name": "a package"}', /not an opdiff report/],
    ['{"schema": 1, "results": [', /r\.json:1:27: not valid JSON/],
    [
      JSON.stringify(sampleReport([sampleResult()])).replace('"status":"pass"', '"status":"passed"'),
      /"passed" in results\[0\]\.status/,
    ],
  ])('%s is no report', async (text, message) => {
    await expect(readReport(join(tempFolder({ 'r.json': text }), 'r.json'))).rejects.toThrow(message);
  });
});

describe('merging', () => {
  const failure = (cols: number) => sampleResult({ case: `matvec:cols=${cols}`, status: 'fail', order: [0, cols] });
  function shard(index: number, columns: number[], changes: Partial<GatedReport> = {}) {
    const results = columns.map(failure);
    const finding = sampleFinding({
      cases: results.map((result) => result.case),
      smallest: results[0].case,
      fault: 'tail',
    });
    return {
      file: `${index}.json`,
      report: sampleReport(results, { shard: { index, count: 2 }, findings: [finding], ...changes }),
    };
  }

  test('restores the order, and tells one bug once, through its smallest case', () => {
    const merged = mergeReports([shard(2, [3, 11]), shard(1, [9, 20])]);
    const cases = [3, 9, 11, 20].map((cols) => `matvec:cols=${cols}`);
    expect(merged.results.map((result) => result.case)).toEqual(cases);
    expect(merged.findings).toMatchObject([{ cases, total: 4, smallest: 'matvec:cols=3' }]);
    expect(merged.shard).toBeUndefined();
  });

  test('is incomplete, or lacks a backend, if any shard is or does', () => {
    const backends = [{ name: 'mine', source: 'mine', absent: 'no GPU' }];
    const merged = mergeReports([shard(1, [1]), shard(2, [2], { complete: false, backends })]);
    expect(merged).toMatchObject({ complete: false, backends: [{ absent: 'no GPU' }] });
  });

  test('joins the runs of a matrix over backends', () => {
    const parts = ['a', 'b'].map((backend) => ({ file: backend, report: sampleReport([sampleResult({ backend })]) }));
    expect(mergeReports(parts)).toMatchObject({ summary: { pass: 2 }, backends: [{ name: 'a' }, { name: 'b' }] });
  });

  test.each([
    [/shard 2\/2 is missing/, [shard(1, [1])]],
    [/shard 1\/2 is given twice/, [shard(1, [1]), shard(1, [1]), shard(2, [2])]],
    [/1.json has seed 0, and 2.json has 7/, [shard(1, [1]), shard(2, [2], { seed: 7 })]],
    [/level default, and 2.json has full/, [shard(1, [1]), shard(2, [2], { level: 'full' })]],
    [/shard count 2/, [shard(1, [1]), shard(2, [2], { shard: { index: 2, count: 3 } })]],
    [/both hold matvec:cols=1/, [shard(1, [1], { shard: undefined }), shard(2, [1], { shard: undefined })]],
  ])('refuses with %s', (message, parts) => {
    expect(() => mergeReports(parts)).toThrow(message);
  });
});
