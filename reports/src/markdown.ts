import { type Suite, uncheckedOf } from '@opdiff/harness/report';
import { counted, formatCount, listSome } from '@opdiff/harness/words';
import type { GatedReport, Problem } from './gated.ts';
import {
  headlineOf,
  matrixOf,
  notesToShow,
  ofSuite,
  type ResultMatrix,
  runSettings,
  type ShownFinding,
  shownFindings,
  skipGroups,
  tally,
  tallyText,
} from './overview.ts';
import { describeBackend, describeMeasure, describeNote, findingFacts, findingTitle, oneLine } from './words.ts';

/** GitHub refuses a comment of more than 65,536 characters. The sections' shares, in bytes, add up to less. */
const ROOM = { gate: 9000, backends: 3000, matrix: 5000, findings: 22_000, known: 3000, skips: 3000, notes: 3000 };
const MAX_CHARACTERS = 400;
const MAX_COMMAND_CHARACTERS = 2000;
const MAX_COLUMNS = 8;

/** Users' text goes in a code span: only there are markup, links, `@mentions` and `#123` all left alone. */
function code(text: string, most = MAX_CHARACTERS): string {
  const line = oneLine(text, most).trim();
  if (line === '') return '';
  const longestRun = Math.max(0, ...(line.match(/`+/g) ?? []).map((run) => run.length));
  const fence = '`'.repeat(longestRun + 1);
  return longestRun === 0 ? fence + line + fence : `${fence} ${line} ${fence}`;
}

/** A table is split at `|` before code spans are read. Doubling a backslash before it keeps the escape an escape. */
function codeCell(text: string): string {
  return code(text, 60).replace(/(\\*)\|/g, '$1$1\\|');
}

/** As many items as fit, and how many do not. */
function fitted(items: readonly string[], room: number, noun: string): string[] {
  const shown: string[] = [];
  let left = room;
  for (const item of items) {
    left -= Buffer.byteLength(item) + 1;
    if (left < 0) return [...shown, `\n… and ${counted(items.length - shown.length, `more ${noun}`)}.`];
    shown.push(item);
  }
  return shown;
}

function section(title: string, items: readonly string[], room: number, noun: string): string {
  return items.length === 0 ? '' : [`### ${title}\n`, ...fitted(items, room, noun)].join('\n');
}

function folded(title: string, items: readonly string[], room: number, noun: string): string {
  if (items.length === 0) return '';
  return [`<details><summary>${title}</summary>\n`, ...fitted(items, room, noun), '\n</details>'].join('\n');
}

function tableRow(cells: readonly string[]): string {
  return `| ${cells.join(' | ')} |`;
}

/** If not all rows fit, those that fail come first. */
function matrixText(suite: Suite, { backends, rows }: ResultMatrix): string {
  if (rows.length === 0) return '';
  const shown = backends.slice(0, MAX_COLUMNS);
  const head = `${tableRow([suite, ...shown.map(codeCell)])}\n${tableRow([suite, ...shown].map(() => '---'))}`;
  const lines = rows.map(({ name, cells }) => {
    const tallies = cells.slice(0, MAX_COLUMNS).map((cell) => (cell.length === 0 ? undefined : tally(cell)));
    const failing = tallies.map((each) => each?.mark === 'fail' || each?.mark === 'error');
    const texts = tallies.map((each) => (each ? tallyText(each) : ''));
    const line = tableRow([codeCell(name), ...texts.map((text, column) => (failing[column] ? `**${text}**` : text))]);
    return { line, fails: failing.includes(true) };
  });
  if (Buffer.byteLength(lines.map(({ line }) => line).join('\n')) >= ROOM.matrix) {
    lines.sort((a, b) => Number(b.fails) - Number(a.fails));
  }
  const hidden = backends.length - shown.length;
  const rest = hidden > 0 ? [`\n… and ${counted(hidden, 'more backend')}.`] : [];
  return [
    head,
    ...fitted(
      lines.map(({ line }) => line),
      ROOM.matrix,
      'row',
    ),
    ...rest,
  ].join('\n');
}

function findingText({ finding, results }: ShownFinding): string {
  const measures = (results[0]?.measures ?? []).filter(({ count, budget }) => count > budget);
  const facts = [
    ...findingFacts(finding).map(([label, text]) =>
      label.includes('[') ? code(`${label}: ${text}`) : `${label}: ${code(text)}`,
    ),
    ...measures.map(
      (measure) => `over budget: ${code([describeMeasure(measure), ...(measure.sites ?? [])].join(' at '))}`,
    ),
    ...(finding.repeat ? [`repeat: ${code(finding.repeat, MAX_COMMAND_CHARACTERS)}`] : []),
  ];
  return [`- **${finding.status.toUpperCase()}** ${code(findingTitle(finding))}`, ...facts].join('\n  - ');
}

function gateText({ gate }: GatedReport): string {
  const item = (prefix: string, { kind, text }: Problem): string => `- ${prefix}**${kind}**: ${code(text)}`;
  const failures = gate?.failures.map((problem) => item('', problem)) ?? [];
  const warnings = gate?.warnings.map((problem) => item('warning, ', problem)) ?? [];
  return section('Gate', [...failures, ...warnings], ROOM.gate, 'problem');
}

/** Fits in a pull request comment, whatever the report holds. */
export function renderMarkdown(report: GatedReport): string {
  const { word, counts } = headlineOf(report);
  const findings = shownFindings(report);
  const backends = report.backends.map((backend) => `- ${code(backend.name)}: ${code(describeBackend(backend))}`);
  const known = findings.flatMap(({ finding, known: reason }) =>
    reason === undefined ? [] : [`- ${code(findingTitle(finding))}: ${code(reason)}`],
  );
  const skips = skipGroups(report).map(
    ({ backend, reason, count, subjects }) =>
      `- ${formatCount(count)} on ${code(backend)}: ${code(reason)} (${code(listSome(subjects, 6))})`,
  );
  const unchecked = report.gate === undefined ? uncheckedOf(report).map((note) => `- ${code(describeNote(note))}`) : [];
  const notes = notesToShow(report).map((note) => `- ${note.kind}: ${code(describeNote(note))}`);
  const paragraphs = [
    `## opdiff: ${word.toLowerCase()}`,
    `${counts} (${runSettings(report)}). In the tables, the figure after · is the worst error / radius: above 1 fails.`,
    fitted(backends, ROOM.backends, 'backend').join('\n'),
    gateText(report),
    section('Unchecked', unchecked, ROOM.gate, 'kernel'),
    ...(['op', 'model', 'contract'] as const).map((suite) => matrixText(suite, matrixOf(ofSuite(report, suite)))),
    section(
      'Failures',
      findings.filter((shown) => shown.known === undefined).map(findingText),
      ROOM.findings,
      'finding',
    ),
    folded(counted(known.length, 'known failure'), known, ROOM.known, 'known failure'),
    section('Skipped', skips, ROOM.skips, 'reason'),
    folded(counted(notes.length, 'note'), notes, ROOM.notes, 'note'),
  ];
  return `${paragraphs.filter(Boolean).join('\n\n')}\n`;
}
