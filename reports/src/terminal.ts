import type { Note } from '@opdiff/harness/report';
import { counted, formatCount, listSome } from '@opdiff/harness/words';
import type { GatedReport, Problem } from './gated.ts';
import {
  distinct,
  groupsOf,
  headlineOf,
  notesToShow,
  runSettings,
  type ShownFinding,
  shownFindings,
  skipGroups,
} from './overview.ts';
import { type Cell, Screen, type TerminalOptions } from './terminal/screen.ts';
import { contractSection, modelSection, opSection } from './terminal/tables.ts';
import { describeBackend, describeNote, findingFacts, findingTitle, oneLine } from './words.ts';

const TAG_COLUMN = 6;
const FACT_COLUMN = 15;
const MAX_FINDINGS = 40;
const MAX_SKIP_REASONS = 12;
const MAX_NAMES = 4;

function andMore(screen: Screen, lines: readonly string[], most: number, noun: string): string[] {
  if (lines.length <= most) return [...lines];
  const rest = `… and ${counted(lines.length - most, `more ${noun}`)}: --html or --json has them all`;
  return [...lines.slice(0, most), screen.paint('dim', rest)];
}

function backendLines(screen: Screen, { backends }: GatedReport): string[] {
  const names = backends.map(({ name }) => oneLine(name, 32));
  const column = Math.max(0, ...names.map((name) => name.length)) + 2;
  return backends.map((backend, index) => {
    const absentTone = backend.broken ? 'fail' : 'skip';
    const tone = backend.absent === undefined ? 'bold' : absentTone;
    return screen.labelled({ text: names[index], tone }, column, describeBackend(backend));
  });
}

function findingText(screen: Screen, { finding, known }: ShownFinding): string {
  if (known !== undefined) {
    return screen.labelled({ text: 'KNOWN', tone: 'known' }, TAG_COLUMN, `${findingTitle(finding)}: ${known}`);
  }
  const tag = screen.paint(finding.status, finding.status.toUpperCase().padEnd(TAG_COLUMN));
  const facts = findingFacts(finding).map(([label, text]) =>
    screen.labelled({ text: `  ${label}`, tone: 'dim' }, FACT_COLUMN, text),
  );
  const repeat = finding.repeat ? [screen.command('  repeat', FACT_COLUMN, finding.repeat)] : [];
  return [`${tag}${screen.paint('bold', findingTitle(finding))}`, ...facts, ...repeat].join('\n');
}

function skipLines(screen: Screen, report: GatedReport): string[] {
  const absent = new Set(report.backends.filter((backend) => backend.absent !== undefined).map(({ name }) => name));
  const lines = skipGroups(report).map(({ backend, reason, count, subjects }) => {
    const why = absent.has(backend)
      ? 'the backend did not start (see above)'
      : `${reason} (${listSome(subjects, MAX_NAMES)})`;
    return screen.labelled({ text: 'SKIP', tone: 'skip' }, TAG_COLUMN, `${formatCount(count)} on ${backend}: ${why}`);
  });
  return andMore(screen, lines, MAX_SKIP_REASONS, 'reason');
}

/** Notes that differ only in their op are one line. */
function noteLines(screen: Screen, notes: readonly Note[]): string[] {
  return groupsOf(notes, ({ kind, backend, text }) => [kind, backend, text]).map((group) => {
    const { kind, backend, text } = group[0];
    const names = listSome(distinct(group.flatMap(({ name }) => name ?? [])), MAX_NAMES);
    const parts = [kind !== 'info' && kind, describeNote({ name: names, backend, text })];
    const tone = kind === 'unchecked' ? 'fail' : 'skip';
    return screen.labelled({ text: 'NOTE', tone }, TAG_COLUMN, parts.filter(Boolean).join(': '));
  });
}

function gateLines(screen: Screen, { gate }: GatedReport): string[] {
  if (gate === undefined) return [];
  const lineOf = (tag: Cell, { kind, text, line, repeat }: Problem): string => {
    const place = line === undefined ? '' : ` (${gate.file}:${line})`;
    const command = repeat === undefined ? '' : `\n${screen.command('', TAG_COLUMN, repeat)}`;
    return screen.labelled(tag, TAG_COLUMN, `${kind}: ${text}${place}`) + command;
  };
  const warnings = gate.warnings.map((problem) => lineOf({ text: 'WARN', tone: 'skip' }, problem));
  const failures = gate.failures.map((problem) => lineOf({ text: 'GATE', tone: 'fail' }, problem));
  return [...andMore(screen, warnings, MAX_FINDINGS, 'warning'), ...andMore(screen, failures, MAX_FINDINGS, 'problem')];
}

function closingLine(screen: Screen, report: GatedReport): string {
  const { passed, word, counts } = headlineOf(report);
  return `${screen.paint(passed ? 'pass' : 'fail', word)}  ${counts} ${screen.paint('dim', `(${runSettings(report)})`)}`;
}

/** The whole report, ending in a line break. */
export function renderTerminal(report: GatedReport, options: TerminalOptions): string {
  const screen = new Screen(options);
  const findings = shownFindings(report);
  const textsOf = (known: boolean): string[] =>
    findings.filter((shown) => (shown.known !== undefined) === known).map((shown) => findingText(screen, shown));
  const paragraphs = [
    backendLines(screen, report).join('\n'),
    ...opSection(screen, report),
    ...modelSection(screen, report),
    ...contractSection(screen, report),
    ...andMore(screen, textsOf(false), MAX_FINDINGS, 'finding'),
    andMore(screen, textsOf(true), MAX_FINDINGS, 'known failure').join('\n'),
    [...skipLines(screen, report), ...noteLines(screen, notesToShow(report))].join('\n'),
    gateLines(screen, report).join('\n'),
    closingLine(screen, report),
  ];
  return `${paragraphs.filter(Boolean).join('\n\n')}\n`;
}
