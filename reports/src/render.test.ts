import { describe, expect, test } from 'vitest';
import { hostileReport, largeReport, sampleFinding, sampleReport, sampleResult } from '../../test/support/reports.ts';
import { renderJunit } from './junit.ts';
import { renderMarkdown } from './markdown.ts';
import { renderTerminal } from './terminal.ts';
import { formatRatio } from './words.ts';

const plain = (report: Parameters<typeof renderTerminal>[0], width = 120) =>
  renderTerminal(report, { color: false, width });
const PASS = sampleResult({ ratio: 0.25 });
const FAILURE = sampleResult({ case: 'matvec:rows=1,cols=65', status: 'fail', reason: 'wrong' });

test.each([
  [0, '0'],
  [0.00042, '4.2e-4'],
  [0.2349, '0.23'],
  [1.0001, '1.01'],
  [12.34, '12.3'],
  [45_000, '4.5e4'],
])('the ratio %d reads %s', (ratio, text) => {
  expect(formatRatio(ratio)).toBe(text);
});

describe('the terminal', () => {
  test('shows backends, the table, each finding, skips and the verdict', () => {
    const told = {
      total: 2,
      shrunkFrom: 'matvec:rows=48,cols=1031',
      failsWhen: 'cols is odd',
      diagnosis: 'a lost tail',
    };
    const skip = sampleResult({ name: 'rope', case: 'rope', status: 'skip', reason: 'not implemented' });
    const report = sampleReport([PASS, FAILURE, skip], { findings: [sampleFinding(told)] });
    report.backends.push({ name: 'webgl', source: 'webgl', absent: 'no Chromium' });
    expect(plain(report)).toMatchInlineSnapshot(`
      "mine   SwiftShader (software)
      webgl  absent: no Chromium

      ┌────────┬───────────────┐
      │ op     │ mine          │
      ├────────┼───────────────┤
      │ matvec │ ✗ 1 of 2 fail │
      └────────┴───────────────┘
      The figure after · is the worst error / radius: above 1 fails.

      FAIL  matvec on mine: 1 of 2 cases
        smallest     rows=1 cols=65
        shrunk from  rows=48 cols=1031
        y[0]         got 3, expected 5, allowed ±0
        fails when   cols is odd
        looks like   a lost tail
        repeat       opdiff run --case matvec:rows=1,cols=65

      SKIP  1 on mine: not implemented (rope)

      FAILED  1 passed, 1 failed, 1 skipped, 1 backend absent (seed 0, level default)
      "
    `);
  });

  test('marks the first stage that diverges, and folds the other layers of a long model', () => {
    const stages = Array.from({ length: 80 }, (_, index) => {
      const name = `layers.${index >> 2}.${['norm', 'mixer', 'ffn', 'out'][index % 4]}`;
      return sampleResult({
        suite: 'model',
        case: 'tiny',
        name,
        status: index === 5 || index === 79 ? 'fail' : 'pass',
      });
    });
    const lines = plain(sampleReport(stages)).split('\n');
    expect(lines.filter((line) => line.includes('first to diverge'))).toEqual([
      expect.stringContaining('layers.1.mixer'),
    ]);
    expect(lines.find((line) => line.includes('layers.0'))).toMatch(/layers\.0\.\* .*4 pass/);
    expect(lines.filter((line) => line.startsWith('FAIL '))).toEqual(['FAIL  layers.1.mixer on mine: tiny']);
  });

  test('shows a broken contract with its call sites', () => {
    const measures = [{ counter: 'readbacks', count: 3, budget: 1, sites: ['engine.ts:12'] }];
    const result = sampleResult({ suite: 'contract', name: 'steady_decode', case: 'tiny', status: 'fail', measures });
    expect(plain(sampleReport([result]))).toMatch(/over +readbacks 3, budget 1\n +at engine\.ts:12/);
  });

  test('keeps a table of many backends inside the width', () => {
    const results = Array.from({ length: 9 }, (_, index) => ({ ...PASS, backend: `backend-${index}` }));
    const rows = plain(sampleReport(results), 60).match(/^│.*/gm) ?? [];
    expect(Math.max(...rows.map((row) => row.length))).toBeLessThanOrEqual(60);
    expect(rows.join().match(/1 pass/g)).toHaveLength(9);
  });

  test.each([
    ['INCOMPLETE', sampleReport([PASS], { complete: false })],
    ['NOTHING RAN', sampleReport([sampleResult({ status: 'skip' })])],
    ['PASSED', sampleReport([PASS])],
  ])('closes with %s', (word, report) => {
    expect(plain(report).trimEnd().split('\n').at(-1)).toMatch(new RegExp(`^${word} `));
  });
});

test.each([
  ['terminal', plain],
  ['JUnit', renderJunit],
  ['Markdown', renderMarkdown],
])("%s spells out the control characters in users' text", (_format, render) => {
  const text = render(hostileReport());
  expect(text).toContain('\\u001b[2J\\u0000\\u202e');
  expect(text.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
});

describe('Markdown', () => {
  test("has users' text in code spans only, and in one table cell", () => {
    const text = renderMarkdown(hostileReport());
    expect(text.replace(/(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)/g, '')).not.toMatch(/script|img|octocat|::error/);
    const rows = text.match(/^\|.*/gm) ?? [];
    expect(rows.map((row) => row.replace(/\\./g, '').split('|').length - 2)).toEqual(Array(10).fill(2));
  });

  test('fits a pull request comment, and says what it left out', () => {
    const report = largeReport(20_000);
    for (const result of report.results) result.reason &&= '長'.repeat(2000);
    const text = renderMarkdown(report);
    expect(Buffer.byteLength(text)).toBeLessThan(65_536);
    const left = Number(/… and ([\d,]+) more findings/.exec(text)?.[1].replace(',', ''));
    expect(left + (text.match(/\*\*FAIL\*\*/g) ?? []).length).toBe(4000);
  });
});

describe('JUnit', () => {
  test('counts each outcome, with a known failure as a skip', () => {
    const known = { ...FAILURE, case: 'matvec:rows=2', known: 'ticket 7' };
    const xml = renderJunit(
      sampleReport([PASS, FAILURE, known, sampleResult({ case: 'matvec:rows=3', status: 'error' })]),
    );
    expect(xml).toContain('<testsuite name="mine.op" tests="4" failures="1" errors="1" skipped="1"');
    expect(xml).toContain('<skipped message="known failure: ticket 7">');
  });

  test('fails for a run that was cut short, though no case did', () => {
    expect(renderJunit(sampleReport([PASS], { complete: false }))).toMatch(/<testsuites [^>]*failures="1"/);
  });
});
