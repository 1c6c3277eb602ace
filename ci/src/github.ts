import type { Note } from '@opdiff/harness/report';
import { counted } from '@opdiff/harness/words';
import type { GatedReport, Problem } from '@opdiff/reports/gated';
import { clip, describeNote, visible } from '@opdiff/reports/words';

/** GitHub shows ten errors and ten warnings for a step, and drops the rest unseen. */
const MAX_ANNOTATIONS = 10;
const MAX_MESSAGE_CHARACTERS = 2000;
const MODULE_FILE = /\.[cm]?[jt]s$/;

/** Nobody opens the log of a green job. */
const LOUD_NOTES: readonly Note['kind'][] = ['not covered', 'hook failed'];

type Annotated = Omit<Problem, 'kind'> & { readonly kind: string };

function escapeMessage(text: string): string {
  return visible(text).replaceAll('%', '%25').replaceAll('\n', '%0A');
}

function escapeProperty(text: string): string {
  return escapeMessage(text).replaceAll(':', '%3A').replaceAll(',', '%2C');
}

function command(
  level: string,
  properties: Readonly<Record<string, string | number | undefined>>,
  message: string,
): string {
  const pairs = Object.entries(properties).flatMap(([key, value]) =>
    value === undefined ? [] : [`${key}=${escapeProperty(String(value))}`],
  );
  return `::${level} ${pairs.join(',')}::${escapeMessage(clip(message, MAX_MESSAGE_CHARACTERS))}\n`;
}

/** Workflow commands that show the gate's problems on a pull request. `inRepository` gives a path as GitHub knows it. */
export function renderAnnotations(
  { gate, backends, notes }: GatedReport,
  inRepository: (path: string) => string,
): string {
  if (gate === undefined) return '';
  const annotation = (level: string, { kind, text, repeat, line, backend }: Annotated): string => {
    const module = backends.find(({ name, source }) => name === backend && MODULE_FILE.test(source))?.source;
    const file = line === undefined ? module : gate.file;
    const properties = { title: `opdiff: ${kind}`, file: file && inRepository(file), line };
    return command(level, properties, repeat === undefined ? text : `${text}\n${repeat}`);
  };
  const annotations = (level: string, problems: readonly Annotated[]): string[] => {
    if (problems.length <= MAX_ANNOTATIONS) return problems.map((problem) => annotation(level, problem));
    const shown = problems.slice(0, MAX_ANNOTATIONS - 1);
    const rest = `${counted(problems.length - shown.length, `more ${level}`)}: see the job summary`;
    return [...annotations(level, shown), command(level, { title: 'opdiff' }, rest)];
  };
  const loud = notes
    .filter(({ kind }) => LOUD_NOTES.includes(kind))
    .map((note) => ({ ...note, text: describeNote(note) }));
  return [...annotations('error', gate.failures), ...annotations('warning', [...gate.warnings, ...loud])].join('');
}

/** The lines between which the runner obeys no command. The token must be unguessable. */
export function withoutCommands(token: string): [stop: string, resume: string] {
  return [`::stop-commands::${token}\n`, `::${token}::\n`];
}
