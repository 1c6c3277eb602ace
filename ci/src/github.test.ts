import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../../test/support/cli.ts';
import { sampleReport } from '../../test/support/reports.ts';
import { renderAnnotations } from './github.ts';

test("an annotation is one line, whatever users' text it holds, and ten at most are written", () => {
  const problem = { kind: 'now passes', text: '100%\r\n::error::x', line: 4 } as const;
  const gate = { passed: false, file: 'sub/a,b:c.json', failures: Array(25).fill(problem), warnings: [] };
  const lines = renderAnnotations(sampleReport([], { gate }), '.').split('\n');
  expect(lines[0]).toBe('::error title=opdiff%3A now passes,file=sub/a%2Cb%3Ac.json,line=4::100%25%0A::error::x');
  expect(lines.slice(9)).toEqual(['::error title=opdiff::16 more errors: see the job summary', '']);
});

test('what a green gate has not covered is a warning', () => {
  const gate = { passed: true, file: 'e.json', failures: [], warnings: [] };
  const notes = [{ kind: 'not covered', name: 'matvec', backend: 'k', text: 'its accepts lists pairing' }] as const;
  const text = renderAnnotations(sampleReport([], { gate, notes: [...notes] }), '.');
  expect(text).toBe('::warning title=opdiff%3A not covered::matvec on k: its accepts lists pairing\n');
});

test('users get the jobs that we run, with the action of the installed package', () => {
  const [shipped, ours] = ['ci/workflow.yml', '.github/workflows/ci.yml'].map((file) =>
    readFileSync(join(ROOT, file), 'utf8'),
  );
  const jobs = (text) => text.slice(text.indexOf('\n  shard:'));
  expect(jobs(shipped)).toBe(jobs(ours).replaceAll('uses: ./ci', 'uses: ./node_modules/opdiff/ci'));
});

// actionlint reads ci/action.yml too, since the workflow uses it.
test('actionlint accepts the workflow and the action', ({ skip }) => {
  const { error, status, stdout } = spawnSync('actionlint', ['ci/workflow.yml', '.github/workflows/ci.yml'], {
    cwd: ROOT,
    encoding: 'utf8',
  });
  if (error !== undefined) {
    const reason = 'actionlint is not on PATH: conda-forge has it';
    console.warn(`SKIP the check of ci/workflow.yml: ${reason}`);
    skip(reason);
  }
  expect({ status, stdout }).toEqual({ status: 0, stdout: '' });
});
