import { cached } from '@opdiff/harness/helpers';
import { findingOf, isFailure } from '@opdiff/harness/recorder';
import {
  type Finding,
  type Note,
  type Report,
  type Result,
  type Status,
  type Suite,
  summarize,
  uncheckedOf,
} from '@opdiff/harness/report';
import { counted, formatCount } from '@opdiff/harness/words';
import type { GatedReport, GatedResult } from './gated.ts';
import { formatRatio } from './words.ts';

export function groupBy<T>(items: readonly T[], keyOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) cached(groups, keyOf(item), () => []).push(item);
  return groups;
}

/** The items that have equal keys, together. A key may be a list. */
export function groupsOf<T>(items: readonly T[], key: (item: T) => unknown): T[][] {
  return [...groupBy(items, (item) => keyOf(key(item))).values()];
}

export function distinct<T>(items: readonly T[]): T[] {
  return [...new Set(items)];
}

/** The first of the items that have equal keys. */
export function distinctBy<T>(items: readonly T[], key: (item: T) => unknown): T[] {
  return groupsOf(items, key).map(([first]) => first);
}

export function keyOf(...parts: readonly unknown[]): string {
  return JSON.stringify(parts);
}

/** What a row of a matrix stands for: the op, the model or the contract. */
export function subjectOf(result: Result): string {
  return result.suite === 'model' ? result.case : result.name;
}

export function worstRatio(results: readonly Result[]): number | undefined {
  let worst: number | undefined;
  for (const { ratio } of results) if (ratio !== undefined && ratio > (worst ?? -1)) worst = ratio;
  return worst;
}

/** `known` is for failures that the gate expects. */
export type Mark = Status | 'known';

export function markOf(result: GatedResult): Mark {
  return result.known === undefined ? result.status : 'known';
}

export interface ResultTally {
  /** The worst among the results. */
  readonly mark: Mark;
  /** `14 of 60 fail, 2 skipped`. */
  readonly counts: string;
  /** The worst. Left out where a failure has no finite ratio, since the rest would understate it. */
  readonly ratio?: number;
}

export function tally(results: readonly GatedResult[]): ResultTally {
  const { pass, fail, error, skip } = summarize(results);
  const marks = new Set(results.map(markOf));
  const mark = (['fail', 'error', 'known', 'pass'] as const).find((candidate) => marks.has(candidate)) ?? 'skip';
  const ran = formatCount(pass + fail + error);
  const parts = [
    mark === 'pass' && `${ran} pass`,
    fail + error > 0 && `${formatCount(fail + error)} of ${ran} ${mark === 'known' ? 'known' : mark}`,
    skip > 0 && `${formatCount(skip)} skipped`,
  ];
  const unbounded = results.some((result) => isFailure(result) && result.ratio === undefined);
  const worst = worstRatio(results);
  const ratio = unbounded && (worst ?? 0) <= 1 ? undefined : worst;
  return { mark, counts: parts.filter(Boolean).join(', '), ratio };
}

export const MARK_SIGNS: Readonly<Record<Mark, string>> = { pass: '✓', fail: '✗', error: '!', skip: '–', known: '~' };

export function tallyText({ mark, counts, ratio }: ResultTally): string {
  return `${MARK_SIGNS[mark]} ${counts}${ratio === undefined ? '' : ` · ${formatRatio(ratio)}`}`;
}

export interface MatrixRow {
  readonly name: string;
  /** The results of each backend, in the order of the matrix's backends. */
  readonly cells: readonly GatedResult[][];
}

export interface ResultMatrix {
  readonly backends: readonly string[];
  readonly rows: readonly MatrixRow[];
}

export function matrixOf(results: readonly GatedResult[], rowOf: (result: Result) => string = subjectOf): ResultMatrix {
  const backends = distinct(results.map(({ backend }) => backend));
  const rows = [...groupBy(results, rowOf)].map(([name, row]) => {
    const byBackend = groupBy(row, ({ backend }) => backend);
    return { name, cells: backends.map((backend) => byBackend.get(backend) ?? []) };
  });
  return { backends, rows };
}

export function ofSuite({ results }: GatedReport, suite: Suite): GatedResult[] {
  return results.filter((result) => result.suite === suite);
}

export function noteKey({ kind, backend, name, text }: Note): string {
  return keyOf(kind, backend, name, text);
}

/** A shard's own report leaves out its `unchecked` notes: another shard may have checked the kernel. */
export function notesToShow(report: Report): Note[] {
  return [...uncheckedOf(report), ...report.notes.filter(({ kind }) => kind !== 'unchecked')];
}

export interface SkipGroup {
  readonly backend: string;
  readonly reason: string;
  readonly count: number;
  readonly subjects: readonly string[];
}

/** The largest first. */
export function skipGroups({ results }: Report): SkipGroup[] {
  const skips = results.filter(({ status }) => status === 'skip');
  const groups = groupsOf(skips, ({ backend, reason }) => [backend, reason]).map((group) => ({
    backend: group[0].backend,
    reason: group[0].reason ?? '',
    count: group.length,
    subjects: distinct(group.map(subjectOf)),
  }));
  return groups.sort((a, b) => b.count - a.count);
}

export interface ShownFinding {
  readonly finding: Finding;
  readonly results: readonly GatedResult[];
  /** The reason that the expectations give, if they record all of its failures. */
  readonly known?: string;
}

/** In a model, the finding at the first stage that diverges stands for the later stages too. */
function failureKey({ suite, name, backend, kernel }: Finding | Result, id: string): string {
  return suite === 'model' ? keyOf(suite, backend, id) : keyOf(suite, backend, id, name, kernel);
}

export function kernelKey({ suite, name, backend, kernel }: Finding | Result): string {
  return keyOf(suite, name, backend, kernel);
}

export function ranByKernel(results: readonly Result[]): Map<string, Result[]> {
  const ran = results.filter(({ status }) => status !== 'skip');
  return groupBy(ran, kernelKey);
}

/** For failures that no finding explains, as when a run was interrupted before it shrank them. */
function plainFindings(unexplained: readonly Result[], all: readonly Result[]): Finding[] {
  if (unexplained.length === 0) return [];
  const ran = ranByKernel(all);
  const groups = groupsOf(unexplained, (result) =>
    result.suite === 'model' ? failureKey(result, result.case) : [kernelKey(result), result.status, result.diagnosis],
  );
  return groups.map((group) => findingOf(group, ran.get(kernelKey(group[0]))?.length ?? 0));
}

/** Every failure of the report under a finding, with those that the gate expects last. */
export function shownFindings(report: GatedReport): ShownFinding[] {
  const failures = report.results.filter(isFailure);
  const byKey = groupBy(failures, (result) => failureKey(result, result.case));
  const resultsOf = (finding: Finding): GatedResult[] =>
    finding.cases.flatMap((id) => byKey.get(failureKey(finding, id)) ?? []);
  const explained = new Set(report.findings.flatMap(resultsOf));
  const unexplained = failures.filter((result) => !explained.has(result));
  const findings = [...report.findings, ...plainFindings(unexplained, report.results)].map((finding) => {
    const results = resultsOf(finding);
    const known = results.every((result) => result.known !== undefined) ? results[0]?.known : undefined;
    return { finding, results, known };
  });
  return findings.sort((a, b) => Number(a.known !== undefined) - Number(b.known !== undefined));
}

export interface Headline {
  readonly passed: boolean;
  readonly word: string;
  readonly counts: string;
}

function verdictWord(report: GatedReport): string {
  const { complete, summary, backends, gate } = report;
  if (!complete) return 'INCOMPLETE';
  if (gate !== undefined) return gate.passed ? 'GATE PASSED' : 'GATE FAILED';
  if (summary.fail + summary.error > 0) return 'FAILED';
  if (backends.some(({ broken }) => broken)) return 'BACKEND BROKEN';
  if (backends.some(({ absent, required }) => required && absent !== undefined)) return 'REQUIRED BACKEND ABSENT';
  if (summary.pass === 0) return 'NOTHING RAN';
  return uncheckedOf(report).length > 0 ? 'NOT ALL CHECKED' : 'PASSED';
}

export function headlineOf(report: GatedReport): Headline {
  const { pass, fail, error, skip } = report.summary;
  const known = report.results.filter((result) => result.known !== undefined).length;
  const broken = report.backends.filter((backend) => backend.broken).length;
  const absent = report.backends.filter((backend) => backend.absent !== undefined).length - broken;
  const unchecked = uncheckedOf(report).length;
  const counts = [
    `${formatCount(pass)} passed`,
    `${formatCount(fail)} failed`,
    error > 0 && counted(error, 'error'),
    known > 0 && `${formatCount(known)} of them known`,
    `${formatCount(skip)} skipped`,
    unchecked > 0 && `${formatCount(unchecked)} unchecked`,
    broken > 0 && `${counted(broken, 'backend')} broken`,
    absent > 0 && `${counted(absent, 'backend')} absent`,
  ];
  const word = verdictWord(report);
  return { passed: word.endsWith('PASSED'), word, counts: counts.filter(Boolean).join(', ') };
}

/** `seed 0, level default, shard 1/3`. */
export function runSettings({ seed, level, shard }: Report): string {
  return `seed ${seed}, level ${level}${shard === undefined ? '' : `, shard ${shard.index}/${shard.count}`}`;
}
