import { UsageError } from '@opdiff/harness/errors';
import { type BackendRecord, compareOrder, type Note, summarize } from '@opdiff/harness/report';
import { listSome } from '@opdiff/harness/words';
import type { GatedReport, Scope } from './gated.ts';
import { mergeFindings } from './merge-findings.ts';
import { distinct, distinctBy, groupBy, groupsOf, keyOf, noteKey } from './overview.ts';

export interface ReportFile {
  readonly file: string;
  readonly report: GatedReport;
}

const MAX_SHARDS_SOUGHT = 10_000;

function requireSame(parts: readonly ReportFile[], what: string, read: (report: GatedReport) => unknown): void {
  const [first] = parts;
  const other = parts.find(({ report }) => read(report) !== read(first.report));
  if (other === undefined) return;
  const values = `${first.file} has ${what} ${read(first.report)}, and ${other.file} has ${read(other.report)}`;
  throw new UsageError(`cannot merge: ${values}. Run them with the same ${what}`);
}

function requireEveryShardOnce(parts: readonly ReportFile[]): void {
  requireSame(parts, 'shard count', ({ shard }) => shard?.count);
  requireSame(parts, 'choice of suites', ({ scope }) => `[${scope?.wholeSuites ?? ''}]`);
  const count = parts[0].report.shard?.count ?? 1;
  const byIndex = groupBy(parts, ({ report }) => String(report.shard?.index));
  for (const [index, [first, second]] of byIndex) {
    if (second === undefined) continue;
    throw new UsageError(`cannot merge: shard ${index}/${count} is given twice, in ${first.file} and ${second.file}`);
  }
  const indices = Array.from({ length: Math.min(count, MAX_SHARDS_SOUGHT) }, (_, index) => String(index + 1));
  const missing = indices.filter((index) => !byIndex.has(index)).map((index) => `${index}/${count}`);
  if (missing.length === 0) return;
  const backends = parts[0].report.backends.map(({ name }) => name).join(', ');
  throw new UsageError(
    `cannot merge: shard ${listSome(missing, 8)} is missing for ${backends}. Name every shard's report`,
  );
}

/** The reports that are shards of one run go together. A CI matrix may also split by backend. */
function runsOf(parts: readonly ReportFile[]): ReportFile[][] {
  const runs = groupsOf(parts, (part) =>
    part.report.shard === undefined ? parts.indexOf(part) : part.report.backends.map(({ source }) => source),
  );
  for (const run of runs) if (run[0].report.shard !== undefined) requireEveryShardOnce(run);
  return runs;
}

function refuseOverlap(parts: readonly ReportFile[]): void {
  const owners = new Map<string, ReportFile>();
  for (const part of parts) {
    for (const { suite, name, case: id, backend, kernel } of part.report.results) {
      const key = keyOf(suite, name, id, backend, kernel);
      const owner = owners.get(key) ?? part;
      if (owner !== part)
        throw new UsageError(`cannot merge: ${owner.file} and ${part.file} both hold ${id} on ${backend}`);
      owners.set(key, part);
    }
  }
}

/** A backend that was absent for any shard has not done its work. */
function mergeBackends(records: readonly BackendRecord[]): BackendRecord[] {
  return groupsOf(records, ({ source }) => source).map((same) => {
    const started = same.find(({ absent }) => absent === undefined);
    const adapters = distinct(same.flatMap(({ adapter }) => adapter ?? []));
    const sizes = same.flatMap(({ subgroupSizes = [] }) => subgroupSizes);
    return {
      ...(started ?? same[0]),
      ...(sizes.length > 0 && { subgroupSizes: [Math.min(...sizes), Math.max(...sizes)] }),
      ...(adapters.length > 1 && { adapter: adapters.join(' / '), software: same.some(({ software }) => software) }),
      absent: same.find(({ absent }) => absent !== undefined)?.absent,
      broken: same.find(({ broken }) => broken)?.broken,
      required: same.find(({ required }) => required)?.required ?? same[0].required,
    };
  });
}

/** A kernel is unchecked only if it is so in every shard. */
function notesOfRun(shards: readonly GatedReport[]): Note[] {
  const keys = shards.map(({ notes }) => new Set(notes.map(noteKey)));
  const holds = (note: Note): boolean => note.kind !== 'unchecked' || keys.every((each) => each.has(noteKey(note)));
  return shards.flatMap(({ notes }) => notes.filter(holds));
}

function mergeScopes(scopes: readonly (Scope | undefined)[]): Scope | undefined {
  const known = scopes.filter((scope) => scope !== undefined);
  if (known.length < scopes.length) return undefined;
  return {
    allBackends: known.some(({ allBackends }) => allBackends),
    wholeSuites: known[0].wholeSuites.filter((suite) => known.every(({ wholeSuites }) => wholeSuites.includes(suite))),
  };
}

/** One report, as if from one run. Throws a `UsageError` if the parts do not make a whole. */
export function mergeReports(parts: readonly ReportFile[]): GatedReport {
  requireSame(parts, 'seed', ({ seed }) => seed);
  requireSame(parts, 'level', ({ level }) => level);
  requireSame(parts, 'opdiff version', ({ versions }) => versions.opdiff);
  const byShard = (a: ReportFile, b: ReportFile): number => (a.report.shard?.index ?? 0) - (b.report.shard?.index ?? 0);
  const runs = runsOf(parts).map((run) => run.toSorted(byShard).map(({ report }) => report));
  refuseOverlap(parts);
  const reports = runs.flat();
  const { shard: _, ...first } = reports[0];
  if (reports.length === 1) return first;

  const ordered = runs.flatMap((run) => run.flatMap((report) => report.results).sort(compareOrder));
  const { findings, results } = mergeFindings(
    reports.flatMap((report) => report.findings),
    ordered,
  );
  return {
    ...first,
    complete: reports.every(({ complete }) => complete),
    backends: mergeBackends(reports.flatMap(({ backends }) => backends)),
    summary: summarize(results),
    results,
    findings,
    notes: distinctBy(runs.flatMap(notesOfRun), noteKey),
    scope: mergeScopes(reports.map(({ scope }) => scope)),
  };
}
