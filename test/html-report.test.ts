import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { findChromium } from '@opdiff/backends/browser/find-chromium';
import type { GatedReport } from '@opdiff/reports/gated';
import { renderHtml } from '@opdiff/reports/html';
import { renderJunit } from '@opdiff/reports/junit';
import { renderMarkdown } from '@opdiff/reports/markdown';
import { type Browser, chromium, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { tempFolder } from './support/cli.ts';
import { hostileReport, largeReport, sampleFinding, sampleReport, sampleResult } from './support/reports.ts';

let browser: Browser;

beforeAll(async () => {
  browser = await chromium.launch({ executablePath: findChromium() });
});
afterAll(() => browser.close());

/** Opens the page offline. The test fails if it throws, logs an error or asks for any other file. */
async function open(report: GatedReport): Promise<Page> {
  const url = pathToFileURL(join(tempFolder({ 'report.html': renderHtml(report) }), 'report.html')).href;
  const page = await browser.newPage({ offline: true, permissions: ['clipboard-read', 'clipboard-write'] });
  page.setDefaultTimeout(120_000);
  const mishaps: string[] = [];
  page.on('pageerror', (error) => mishaps.push(error.message));
  page.on('console', (message) => mishaps.push(message.text()));
  page.on('request', (request) => request.url() === url || mishaps.push(request.url()));
  onTestFinished(async () => {
    await page.close();
    expect(mishaps).toEqual([]);
  });
  await page.goto(url);
  return page;
}

const AXES = [
  { name: 'heads', size: 3, bins: 3 },
  { name: 'cols', size: 10, bins: 5 },
];
const RATIOS = [0, 0, 0, 0, 0, 0, 0.5, 0, 50, 1e9, 0, 0, 0, 0, 0];
const stage = (name: string, status: 'pass' | 'fail') =>
  sampleResult({ suite: 'model', case: 'tiny', name, status, ratio: status === 'pass' ? 0.1 : 9 });
const REPORT = sampleReport(
  [
    sampleResult({ ratio: 0.2, size: 100 }),
    sampleResult({ case: 'matvec:rows=1,cols=65', status: 'fail', size: 200 }),
    sampleResult({ backend: 'theirs', ratio: 0 }),
    sampleResult({ backend: 'theirs', name: 'rope', case: 'rope', status: 'skip', reason: 'not implemented' }),
    ...[stage('layers.0.out', 'pass'), stage('layers.1.mixer', 'fail'), stage('logits', 'fail')],
    sampleResult({
      suite: 'contract',
      name: 'replay',
      case: 'tiny',
      measures: [{ counter: 'submits', count: 1, budget: 2 }],
    }),
  ],
  { findings: [sampleFinding({ diagnosis: 'a lost tail', heatMap: { operand: 'y', axes: AXES, ratios: RATIOS } })] },
);

test('tells each suite in words as well as in colour, in light and dark', async () => {
  const page = await open(REPORT);
  const textOf = (selector: string) => page.locator(selector).first().innerText();
  expect(await textOf('#findings')).toMatch(/a lost tail.*y is wrong at heads 1; cols within 6–9/s);
  expect(await textOf('#ops .matrix')).toMatch(/matvec\s+✗ 1 of 2 fail\s+✓ 1 pass/);
  expect(await page.locator('#models svg').textContent()).toContain('first to diverge: layers.1.mixer');
  expect(await textOf('#contracts .panel')).toContain('within budget submits 1, budget 2');
  const colour = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await colour();
  await page.emulateMedia({ colorScheme: 'dark' });
  expect(await colour()).not.toBe(light);
  await page.getByRole('button', { name: 'Light / dark' }).click();
  expect(await colour()).toBe(light);
});

test("shows a finding's worst case in every format, and each kernel in a cell of its own", async () => {
  const id = 'matvec:rows=9,cols=65';
  const elements = [{ element: 'y[7]', got: '10', expected: '7', allowed: '±0', status: 'worst' } as const];
  const worst = { case: id, reason: 'y[7]: got 10, expected 7, allowed ±0', error: 0.43, elements };
  const heatMap = { case: id, operand: 'y', axes: AXES, ratios: RATIOS };
  const report = sampleReport(
    [sampleResult({ kernel: 'plain' }), sampleResult({ kernel: 'tiled', case: id, status: 'fail' })],
    { findings: [sampleFinding({ kernel: 'tiled', cases: [id], worst, heatMap })] },
  );
  const page = await open(report);
  const finding = await page.locator('#findings').innerText();
  for (const text of [finding, renderJunit(report), renderMarkdown(report)])
    expect(text).toMatch(
      /worst\W+(matvec:)?rows=9.cols=65.*got 10, expected 7, allowed ±0; relative L2 error 4.3e-1\s+from\s+the\s+flagged/s,
    );
  expect(finding).toMatch(/in the worst case: rows=9 cols=65.*y\[7\]\s+10\s+7\s+±0\s+✗ worst/s);
  expect(await page.locator('.matrix').innerText()).toMatch(/\(plain\)\s+✓ 1 pass\s+matvec \(tiled\)\s+✗ 1 of 1 fail/);
});

test('works by keyboard: search, copy, and the matrix', async () => {
  const page = await open(REPORT);
  const press = async (...keys: string[]) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await press('/', 'Tab', 'Tab', 'Tab', 'Enter');
  await page.getByText('Copied').waitFor();
  expect(await page.evaluate(() => navigator.clipboard.readText())).toBe(REPORT.findings[0].repeat);
  await press('Tab', 'ArrowRight', 'ArrowDown');
  expect(await page.locator('#ops h3').innerText()).toBe('rope on theirs');
  await press('/', ...'cols=65');
  expect(await page.locator('output').innerText()).toBe('1 of 8 results');
  expect(await page.locator('h2').allInnerTexts()).toEqual(['Failures (1)', 'Ops']);
});

test("users' text stays text, in the page and in JUnit XML", async () => {
  const page = await open(hostileReport());
  expect(await page.evaluate(() => [document.images.length, 'hacked' in window])).toEqual([0, false]);
  expect(await page.locator('header').innerText()).toContain('</script><img src=x');
  const parsed = await page.evaluate((xml) => {
    const tree = new DOMParser().parseFromString(xml, 'application/xml');
    return [
      tree.querySelectorAll('parsererror, img').length,
      tree.querySelectorAll('testcase').length,
      tree.querySelector('failure')?.textContent,
    ];
  }, renderJunit(hostileReport()));
  expect(parsed).toEqual([0, 5, expect.stringContaining('<img src=x onerror="window.hacked=1">]]>&amp;')]);
});

test('draws a few thousand elements for 100,000 results, and finds any one of them', async () => {
  const page = await open(largeReport(100_000));
  expect(await page.evaluate(() => document.querySelectorAll('*').length)).toBeLessThan(3000);
  await page.getByRole('searchbox').fill('cols=99999');
  expect(await page.locator('#ops .panel').innerText()).toMatch(/op39 on backend4.*cols=99999/s);
});
