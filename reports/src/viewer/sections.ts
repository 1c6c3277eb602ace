import type { BackendRecord, Finding } from '@opdiff/harness/report';
import { formatCount, listSome } from '@opdiff/harness/words';
import type { GatedReport, Problem } from '../gated.ts';
import { headlineOf, notesToShow, runSettings, type ShownFinding, skipGroups } from '../overview.ts';
import { describeBackend, findingFacts, findingTitle, paramsText } from '../words.ts';
import { badge, button, type Child, copyable, html, paged, section } from './dom.ts';
import { elementsFigure } from './elements.ts';
import { heatMapFigure } from './heat-map.ts';

const FINDINGS_A_PAGE = 10;
const LINES_A_PAGE = 20;

function backendLine(backend: BackendRecord): HTMLElement {
  const isAbsent = backend.absent !== undefined;
  return html(
    'li',
    { class: isAbsent ? 'absent' : undefined },
    html('strong', {}, backend.name),
    ' ',
    html('span', {}, describeBackend(backend)),
  );
}

function themeButton(): HTMLElement {
  const { style } = document.documentElement;
  const isDark = (): boolean =>
    style.colorScheme ? style.colorScheme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  return button('Light / dark', () => {
    style.colorScheme = isDark() ? 'light' : 'dark';
  });
}

export function header(report: GatedReport): HTMLElement {
  const { passed, word, counts } = headlineOf(report);
  const versions = Object.entries(report.versions).map(([name, version]) => `${name} ${version}`);
  return html(
    'header',
    {},
    html(
      'div',
      { class: 'title' },
      html('h1', {}, 'opdiff ', badge(passed ? 'pass' : 'fail', word.toLowerCase())),
      html('p', {}, counts),
      themeButton(),
    ),
    html('ul', { class: 'backends', 'aria-label': 'Backends' }, ...report.backends.map(backendLine)),
    html('p', { class: 'remark' }, [runSettings(report), ...versions].join(' · ')),
  );
}

function lines<Item>(id: string, title: string, items: readonly Item[], draw: (item: Item) => Child[]): Child {
  if (items.length === 0) return undefined;
  const list = html('ul', { class: 'lines' });
  const more = paged(list, items, LINES_A_PAGE, (item) => html('li', {}, ...draw(item)));
  return section(id, title, html('div', { class: 'card' }, list, more));
}

export function gateSection({ gate }: GatedReport): Child {
  if (gate === undefined) return undefined;
  return lines('gate', 'Gate', [...gate.failures, ...gate.warnings], (problem: Problem) => [
    badge(gate.failures.includes(problem) ? 'fail' : 'skip', problem.kind),
    html('span', {}, problem.text, problem.line !== undefined && html('code', {}, ` ${gate.file}:${problem.line}`)),
  ]);
}

function describeMappedCase({ heatMap, smallest, worst }: Finding): string | undefined {
  const id = heatMap?.case;
  if (id === undefined) return undefined;
  const which = id === worst?.case ? 'the worst case' : id === smallest ? 'the smallest case' : 'another failing case';
  return `in ${which}: ${paramsText(id)}`;
}

function findingCard({ finding, known }: ShownFinding): HTMLElement {
  const { heatMap, worst } = finding;
  const facts = [...findingFacts(finding), ...(known === undefined ? [] : [['known', known]])];
  const terms = facts.flatMap(([label, text]) => [
    html('dt', {}, label),
    html('dd', { class: label === 'looks like' ? 'diagnosis' : undefined }, text),
  ]);
  const mark = known === undefined ? finding.status : 'known';
  return html(
    'article',
    { class: `finding card edge-${mark}` },
    html(
      'div',
      {},
      html('h3', {}, badge(mark), ` ${findingTitle(finding)}`),
      html('dl', {}, ...terms),
      finding.repeat && copyable(finding.repeat),
    ),
    (heatMap || worst?.elements) &&
      html(
        'aside',
        {},
        heatMap && heatMapFigure(heatMap, describeMappedCase(finding)),
        worst?.elements && elementsFigure(worst.elements),
      ),
  );
}

export function findingSection(findings: readonly ShownFinding[]): Child {
  if (findings.length === 0) return undefined;
  const list = html('div');
  return section(
    'findings',
    `Failures (${formatCount(findings.length)})`,
    list,
    paged(list, findings, FINDINGS_A_PAGE, findingCard),
  );
}

export function skipSection(report: GatedReport): Child {
  return lines('skips', 'Skipped', skipGroups(report), ({ backend, reason, count, subjects }) => [
    badge('skip', formatCount(count)),
    html(
      'span',
      {},
      html('strong', {}, backend),
      ` ${reason}`,
      html('span', { class: 'remark' }, ` (${listSome(subjects, 12)})`),
    ),
  ]);
}

export function noteSection(report: GatedReport): Child {
  return lines('notes', 'Notes', notesToShow(report), ({ kind, backend, name, text }) => [
    badge(kind === 'unchecked' ? 'fail' : 'skip', kind),
    html('span', {}, html('strong', {}, [name, backend].filter(Boolean).join(' on ')), ` ${text}`),
  ]);
}
