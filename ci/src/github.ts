import { randomUUID } from 'node:crypto';
import { appendFile } from 'node:fs/promises';
import { relative, sep } from 'node:path';
import { fileProblem } from '@opdiff/harness/node/file-problem';
import type { Note } from '@opdiff/harness/report';
import { counted } from '@opdiff/harness/words';
import type { GatedReport, Problem } from '@opdiff/reports/gated';
import { renderMarkdown } from '@opdiff/reports/markdown';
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

/** Workflow commands that show the gate's problems on a pull request. GitHub knows paths from the workspace. */
export function renderAnnotations({ gate, backends, notes }: GatedReport, workspace: string): string {
  if (gate === undefined) return '';
  const annotation = (level: string, { kind, text, repeat, line, backend }: Annotated): string => {
    const module = backends.find(({ name, source }) => name === backend && MODULE_FILE.test(source))?.source;
    const file = line === undefined ? module : gate.file;
    const properties = { title: `opdiff: ${kind}`, file: file && relative(workspace, file).replaceAll(sep, '/'), line };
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

function inGitHubActions(): boolean {
  return process.env.GITHUB_ACTIONS === 'true';
}

/** Under GitHub Actions, nothing that `work` prints is taken for a workflow command. */
export async function withPlainLog<T>(log: NodeJS.WritableStream, work: () => Promise<T>): Promise<T> {
  if (!inGitHubActions()) return work();
  // The token must be unguessable.
  const token = randomUUID();
  log.write(`::stop-commands::${token}\n`);
  try {
    return await work();
  } finally {
    log.write(`::${token}::\n`);
  }
}

/** Under GitHub Actions, prints the annotations and adds to the job summary. */
export async function tellGitHub(log: NodeJS.WritableStream, report: GatedReport): Promise<void> {
  if (!inGitHubActions()) return;
  const { GITHUB_WORKSPACE = '.', GITHUB_STEP_SUMMARY } = process.env;
  log.write(renderAnnotations(report, GITHUB_WORKSPACE));
  if (!GITHUB_STEP_SUMMARY) return;
  await appendFile(GITHUB_STEP_SUMMARY, `${renderMarkdown(report)}\n`).catch((error) => {
    console.error(`warning: cannot write the job summary to ${GITHUB_STEP_SUMMARY}: ${fileProblem(error)}`);
  });
}
