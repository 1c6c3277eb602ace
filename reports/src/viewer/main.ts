// The script of the HTML report. It draws the report that the page holds as JSON.
import type { Suite } from '@opdiff/harness/report';
import type { GatedReport, GatedResult } from '../gated.ts';
import { ofSuite, shownFindings } from '../overview.ts';
import { type Child, html, section } from './dom.ts';
import { Explorer } from './explorer.ts';
import { filterBar } from './filters.ts';
import { findingSection, gateSection, header, noteSection, skipSection } from './sections.ts';
import { STYLE } from './style.ts';

const TITLES: readonly [Suite, string][] = [
  ['op', 'Ops'],
  ['model', 'Models'],
  ['contract', 'Contracts'],
];

const report: GatedReport = JSON.parse(document.getElementById('report')?.textContent ?? '');
const findings = shownFindings(report);
const content = html('div');

function suiteSection(suite: Suite, title: string, filtered: GatedReport): Child {
  const results = ofSuite(filtered, suite);
  return results.length > 0 && section(`${suite}s`, title, new Explorer(suite, results, report.results).element);
}

function show(results: GatedResult[]): void {
  const filtered = { ...report, results };
  const shown = new Set(results);
  const parts = [
    results.length === 0 && html('p', { class: 'card empty' }, 'No result matches.'),
    findingSection(
      findings.filter((each) => each.results.length === 0 || each.results.some((result) => shown.has(result))),
    ),
    ...TITLES.map(([suite, title]) => suiteSection(suite, title, filtered)),
    skipSection(filtered),
  ];
  content.replaceChildren(html('div', {}, ...parts));
}

document.head.append(html('style', {}, STYLE));
document.body.append(
  header(report),
  html('main', {}, gateSection(report), filterBar(report, show), content, noteSection(report)),
);
