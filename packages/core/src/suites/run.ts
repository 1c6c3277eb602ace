import { once } from 'node:events';
import type { Backend } from '@opdiff/harness/device';
import { BackendAbsent, BackendBroken, BackendStopped, UsageError } from '@opdiff/harness/errors';
import {
  type BackendRecord,
  compareOrder,
  type Note,
  REPORT_SCHEMA,
  type Report,
  summarize,
} from '@opdiff/harness/report';
import { Session } from '@opdiff/harness/session';
import { newContext, type SuiteContext, type SuiteSettings } from '@opdiff/harness/suite';
import { distinctBy, noteKey } from '@opdiff/reports/overview';
import manifest from '../../../../package.json' with { type: 'json' };

export type RunSuite = (context: SuiteContext) => Promise<void>;

export interface SuiteOptions extends SuiteSettings {
  readonly backends: readonly Backend[];
  /** Backends whose absence is an error: all, or those with these sources or names. */
  readonly require?: boolean | readonly string[];
}

/** `opened` is the backend's session, or what its start threw. Anything but an absence is thrown again. */
function recordOf({ source, name }: Backend, opened: unknown, { require }: SuiteOptions): BackendRecord {
  const listed = Array.isArray(require) && (require.includes(source) || require.includes(name));
  const required = require === true || listed || undefined;
  if (opened instanceof BackendBroken) return { name, source, absent: opened.message, broken: true, required: true };
  if (opened instanceof BackendAbsent) return { name, source, absent: opened.message, required };
  if (!(opened instanceof Session)) throw opened;
  const { kind, adapter, software, subgroupSizes, ownOps } = opened.info;
  return { name: opened.info.name, source, kind, adapter, software, subgroupSizes, ownOps, required };
}

function checkNamesDiffer(records: readonly BackendRecord[]): void {
  for (const record of records) {
    const first = records.find(({ name }) => name === record.name);
    if (first === record) continue;
    const name = JSON.stringify(record.name);
    throw new UsageError(
      `${first?.source} and ${record.source} are both named ${name}: give each backend its own name`,
    );
  }
}

function reportOf(context: SuiteContext, backends: BackendRecord[], complete: boolean): Report {
  const { seed, level, shard } = context;
  const results = context.results.toSorted(compareOrder);
  // Backends and jobs finish in any order, and a report should not.
  const places = new Map(results.map(({ backend, name }, index) => [`${backend}\n${name}`, index]));
  const placeOf = ({ backend, name }: { backend?: string; name?: string }): number =>
    places.get(`${backend}\n${name}`) ?? -1;
  // Each job has its own copy of a backend, and they tend to fail alike.
  const notes = distinctBy(context.notes, noteKey).map((note): Note => {
    const isRequired = note.kind === 'absent' && backends.find(({ name }) => name === note.backend)?.required;
    return isRequired ? { ...note, kind: 'unchecked', text: `required, but absent: ${note.text}` } : note;
  });
  return {
    schema: REPORT_SCHEMA,
    versions: {
      opdiff: manifest.version,
      node: process.versions.node,
      platform: `${process.platform}-${process.arch}`,
    },
    seed,
    level,
    shard,
    complete,
    backends,
    summary: summarize(results),
    results,
    findings: context.findings.toSorted((a, b) => placeOf(a) - placeOf(b)),
    notes: notes.toSorted((a, b) => placeOf(a) - placeOf(b)),
  };
}

/** Settles when the suite does, or as soon as the signal aborts: a kernel that hangs must not hold up Ctrl-C. */
async function untilAborted(work: () => Promise<void>, signal: AbortSignal | undefined): Promise<void> {
  const done = new AbortController();
  const aborted = signal ? [once(signal, 'abort', { signal: done.signal })] : [];
  await Promise.race([work(), ...aborted]).finally(() => done.abort());
}

/** Starts the backends, runs the suite on those that are there, ends them, and gives the report. */
export async function runSuites(options: SuiteOptions, suite: RunSuite): Promise<Report> {
  const { backends } = options;
  const attempts = await Promise.all(backends.map((backend) => Session.open(backend).catch((error: unknown) => error)));
  const sessions = attempts.filter((attempt) => attempt instanceof Session);
  try {
    const records = backends.map((backend, index) => recordOf(backend, attempts[index], options));
    checkNamesDiffer(records);
    const absent = records.filter((record) => record.absent !== undefined);
    const restate = (record: BackendRecord): void => {
      records[records.findIndex(({ source }) => source === record.source)] = record;
      checkNamesDiffer(records);
    };
    const context = newContext({ ...options, restate }, sessions, absent);
    try {
      if (!options.signal?.aborted) await untilAborted(() => suite(context), options.signal);
    } catch (error) {
      if (!(error instanceof BackendStopped)) throw error;
      const broken = { absent: error.message, broken: true, required: true };
      const marked = records.map((record) => (record.source === error.source ? { ...record, ...broken } : record));
      return reportOf(context, marked, false);
    }
    if (options.signal?.aborted) return reportOf(context, records, false);
    await Promise.all(sessions.map((session) => session.end()));
    context.notes.push(...sessions.flatMap((session) => session.notes));
    return reportOf(context, records, true);
  } finally {
    await Promise.all(sessions.map((session) => session.end(true)));
  }
}
