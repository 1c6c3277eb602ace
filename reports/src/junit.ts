import { uncheckedOf, type WorstCase } from '@opdiff/harness/report';
import { escapeUTF8 } from 'entities/escape';
import type { GatedReport, GatedResult, Problem } from './gated.ts';
import { groupsOf, headlineOf, shownFindings } from './overview.ts';
import {
  clip,
  describeAbsence,
  describeBackend,
  describeMeasure,
  describeNote,
  describeWorst,
  oneLine,
  visible,
} from './words.ts';

const MAX_MESSAGE_CHARACTERS = 1000;

interface TestCase {
  readonly classname: string;
  readonly name: string;
  readonly outcome?: 'failure' | 'error' | 'skipped';
  readonly message?: string;
  readonly details?: string;
}

function attributes(values: Readonly<Record<string, string | number>>): string {
  return Object.entries(values)
    .map(([name, value]) => ` ${name}="${escapeUTF8(oneLine(String(value)))}"`)
    .join('');
}

function detailsOf(
  { suite, reason, diagnosis, smallest, measures = [], repeat }: GatedResult,
  worst?: WorstCase,
): string {
  const lines = [
    reason,
    ...measures.map((measure) => [describeMeasure(measure), ...(measure.sites ?? [])].join('\n  at ')),
    diagnosis && `looks like: ${diagnosis}`,
    smallest && `smallest: ${smallest}`,
    worst && `worst: ${worst.case}\n  ${describeWorst(worst, suite)}`,
    repeat && `repeat: ${repeat}`,
  ];
  return lines.filter(Boolean).join('\n');
}

/** A known failure is a skip, so that a CI system agrees with the gate. */
function resultCase(result: GatedResult, worst: WorstCase | undefined): TestCase {
  const { suite, backend, kernel, status, reason, known } = result;
  const [group, name] = suite === 'model' ? [result.case, result.name] : [result.name, result.case];
  const named = {
    classname: [backend, suite, group].join('.'),
    name: kernel === undefined ? name : `${name} (${kernel})`,
  };
  if (status === 'pass') return named;
  if (known !== undefined) return { ...named, outcome: 'skipped', message: `known failure: ${known}` };
  if (status === 'skip') return { ...named, outcome: 'skipped', message: reason };
  const details = detailsOf(result, worst);
  return { ...named, outcome: status === 'fail' ? 'failure' : 'error', message: reason, details };
}

/** What makes a run fail though no case does. */
function runCases(report: GatedReport): TestCase[] {
  const { passed, word, counts } = headlineOf(report);
  const failure = (name: string, message: string): TestCase => ({
    classname: 'opdiff',
    name,
    outcome: 'failure',
    message,
  });
  if (report.gate !== undefined) {
    const problems = report.gate.failures.filter(({ kind }: Problem) => kind !== 'new failure');
    return problems.map(({ kind, text }, index) => failure(`${kind} ${index + 1}`, text));
  }
  const absent = report.backends.filter((backend) => backend.required && backend.absent !== undefined);
  const causes = [
    ...absent.map((backend) => failure(`${backend.name} starts`, describeAbsence(backend))),
    ...uncheckedOf(report).map((note, index) => failure(`unchecked ${index + 1}`, describeNote(note))),
  ];
  return passed || word === 'FAILED' || causes.length > 0 ? causes : [failure(word.toLowerCase(), counts)];
}

function caseXml({ classname, name, outcome, message = '', details = '' }: TestCase): string {
  const opening = `    <testcase${attributes({ classname, name, time: 0 })}`;
  if (outcome === undefined) return `${opening}/>`;
  const said = attributes({ message: clip(message, MAX_MESSAGE_CHARACTERS) });
  return `${opening}><${outcome}${said}>${escapeUTF8(visible(details))}</${outcome}></testcase>`;
}

function totals(cases: readonly TestCase[]): Record<string, number> {
  const count = (outcome: TestCase['outcome']): number => cases.filter((each) => each.outcome === outcome).length;
  return {
    tests: cases.length,
    failures: count('failure'),
    errors: count('error'),
    skipped: count('skipped'),
    time: 0,
  };
}

function suiteXml(
  name: string,
  cases: readonly TestCase[],
  properties: Readonly<Record<string, string | number>>,
): string {
  return [
    `  <testsuite${attributes({ name, ...totals(cases) })}>`,
    '    <properties>',
    ...Object.entries(properties).map(([key, value]) => `      <property${attributes({ name: key, value })}/>`),
    '    </properties>',
    ...cases.map(caseXml),
    '  </testsuite>',
  ].join('\n');
}

/** One test suite for each backend and suite of ours. */
export function renderJunit(report: GatedReport): string {
  const settings = { ...report.versions, seed: report.seed, level: report.level };
  const worstCases = new Map(
    shownFindings(report).flatMap(({ finding, results }) => results.map((result) => [result, finding.worst] as const)),
  );
  const suites = groupsOf(report.results, ({ backend, suite }) => [backend, suite]).map((results) => {
    const { backend, suite } = results[0];
    const record = report.backends.find(({ name }) => name === backend);
    const properties = record === undefined ? settings : { ...settings, adapter: describeBackend(record) };
    const cases = results.map((result) => resultCase(result, worstCases.get(result)));
    return { name: `${backend}.${suite}`, cases, properties };
  });
  const ofRun = runCases(report);
  if (ofRun.length > 0) suites.push({ name: 'opdiff', cases: ofRun, properties: settings });
  // Jenkins's schema has no `skipped` on the root.
  const { skipped: _, ...overall } = totals(suites.flatMap(({ cases }) => cases));
  return [
    '<?xml version="1.0" encoding="UTF-8"?>',
    `<testsuites${attributes({ name: 'opdiff', ...overall })}>`,
    ...suites.map(({ name, cases, properties }) => suiteXml(name, cases, properties)),
    '</testsuites>\n',
  ].join('\n');
}
