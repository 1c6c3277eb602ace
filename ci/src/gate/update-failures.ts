import { distinct, groupsOf } from '@opdiff/reports/overview';
import { oneLine } from '@opdiff/reports/words';
import { changeIn, withRecords } from './case-record.ts';
import { isListOfIds, type KnownFailure } from './expectations.ts';
import { learnSelection } from './learn.ts';
import { selected } from './pattern.ts';
import type { Run } from './run.ts';
import { signatureOf, worsening } from './signature.ts';
import { fails, passes, type Track, type TrackedCase } from './track.ts';

const MAX_REASON_CHARACTERS = 160;

/** An entry and the failures that it will cover. */
interface Assignment {
  readonly entry: KnownFailure;
  readonly failures: TrackedCase[];
}

function newEntry(run: Run, track: Track, failures: readonly TrackedCase[]): KnownFailure {
  const { result } = failures.find((failure) => failure.result.diagnosis !== undefined) ?? failures[0];
  return {
    backend: track.backend,
    [track.suite]: track.subject,
    kernel: track.kernel,
    level: run.report.level === 'default' ? undefined : run.report.level,
    cases: [],
    status: result.status === 'error' ? 'error' : undefined,
    fault: signatureOf(failures).fault,
    reason: oneLine((result.diagnosis ?? result.reason ?? '').split('\n')[0], MAX_REASON_CHARACTERS) || result.status,
  };
}

/** Failures that one pattern describes are one entry, whatever faults were named for them. */
function byCause(track: Track, failures: readonly TrackedCase[]): TrackedCase[][] {
  return groupsOf(failures, ({ result }) => result.status).flatMap((group) => {
    const { when, cases } = learnSelection(group, track.outcomes.filter(passes));
    const isSimple = cases === undefined && !Array.isArray(when);
    return isSimple ? [group] : groupsOf(group, ({ fault }) => fault);
  });
}

/** Assigns each failure to the entry that selects them, else to one with their cause, else to a new one. */
function assignFailures(
  run: Run,
  track: Track,
  entries: readonly KnownFailure[],
  failures: readonly TrackedCase[],
): Assignment[] {
  const assignments = entries.map((entry): Assignment => ({ entry, failures: [] }));
  const selections = assignments.map(({ entry }) => new Set(selected(entry, failures)));
  const loose = failures.filter((failure) => {
    const able = assignments.filter(({ entry }, index) => selections[index].has(failure) && hasStatus(entry, failure));
    const assignment = able.find(({ entry }) => entry.fault === failure.fault) ?? able[0];
    assignment?.failures.push(failure);
    return assignment === undefined;
  });
  for (const group of byCause(track, loose)) {
    const { fault } = signatureOf(group);
    const sameCause = assignments.find(
      ({ entry }) => fault !== undefined && entry.fault === fault && hasStatus(entry, group[0]),
    );
    if (sameCause === undefined)
      assignments.push({ entry: inherit(newEntry(run, track, group), assignments, group), failures: group });
    else sameCause.failures.push(...group);
  }
  return assignments;
}

function hasStatus({ status = 'fail' }: KnownFailure, { result }: TrackedCase): boolean {
  return result.status === status;
}

/** Cases that went from wrong results to errors, or back, keep what was written about them. */
function inherit(entry: KnownFailure, assignments: readonly Assignment[], group: readonly TrackedCase[]): KnownFailure {
  const emptied = assignments.find(
    (assignment) => assignment.failures.length === 0 && selected(assignment.entry, group).length > 0,
  )?.entry;
  return emptied ? { ...entry, reason: emptied.reason, adapter: emptied.adapter, origin: emptied.origin } : entry;
}

/** For a run of every case. An entry that is still right stays as it was written, unless it is a bare list of ids. */
function relearn(run: Run, track: Track, { entry, failures }: Assignment): KnownFailure[] {
  const chosen = selected(entry, track.outcomes);
  const explained = chosen.filter((outcome) => hasStatus(entry, outcome));
  const selectsRightly =
    explained.length > 0 && !chosen.some(passes) && failures.every((each) => chosen.includes(each));
  const isRight = selectsRightly && worsening(entry, explained) === undefined;
  if (!isRight && failures.length === 0) return [];
  const own = isRight ? explained : failures;
  const unrelated = track.outcomes.filter((outcome) => fails(outcome) && !own.includes(outcome));
  const keepsSelection = selectsRightly && !isListOfIds(entry);
  const { when, cases, except } = keepsSelection
    ? entry
    : learnSelection(own, track.outcomes.filter(passes), unrelated);
  const revised = { ...entry, kernel: track.kernel, when, cases, except };
  const covered = selected(revised, track.outcomes).filter((outcome) => hasStatus(entry, outcome));
  const signature = signatureOf(covered);
  const { seen, rivals } = withRecords(entry, covered, { ...run.comparisonOf(entry), isExact: true });
  if (isRight && keepsSelection)
    return [{ ...revised, ratio: entry.ratio ?? signature.ratio, counts: signature.counts, seen, rivals }];
  return [{ ...revised, ...signature, fault: signatureOf(own).fault, seen, rivals }];
}

function amendedList(
  list: readonly string[] | undefined,
  add: readonly TrackedCase[],
  remove: readonly TrackedCase[],
): string[] {
  const removed = new Set(remove.map(({ id }) => id));
  return distinct([...(list ?? []), ...add.map(({ id }) => id)])
    .filter((id) => !removed.has(id))
    .sort();
}

/** For a run of some cases only ids are safe: a new pattern would also select cases that did not run. */
function amend(run: Run, track: Track, { entry: before, failures }: Assignment): KnownFailure[] {
  // A first record from a part of an entry's cases would make the others look new.
  const canStart = before.origin === undefined || run.hasWholeTracksOf(track.suite);
  const mayRecord = before.kernel === track.kernel && (before.seen !== undefined || canStart);
  const entry = mayRecord ? withRecords(before, failures, { ...run.comparisonOf(before), isWhole: false }) : before;
  const passing = run.isExact(entry) ? selected(entry, track.outcomes).filter(passes) : [];
  if (passing.length === 0 && selected(entry, failures).length === failures.length) return [entry];
  const patterns = { when: entry.when, cases: entry.cases && [] };
  const unmatched = failures.filter((failure) => selected(patterns, [failure]).length === 0);
  const cases = amendedList(entry.cases, unmatched, passing);
  const except = amendedList(entry.except, selected(patterns, passing), failures);
  if (isListOfIds(entry) && cases.length === 0) return [];
  const orNothing = (ids: string[]): string[] | undefined => (ids.length > 0 ? ids : undefined);
  return [{ ...entry, kernel: track.kernel, cases: orNothing(cases), except: orNothing(except), ratio: undefined }];
}

/** The entries whose cases ran are rewritten, and all others are kept. */
export function updatedFailures(run: Run, seesAllOf: (backend: string) => boolean): KnownFailure[] {
  const isOpen = (entry: KnownFailure): boolean => !entry.flaky && run.isAtLevel(entry);
  const replaced = new Set<KnownFailure>();
  const tracks = run.tracks.filter(({ backend, outcomes }) => run.started(backend) && outcomes.length > 0);
  const rewritten = tracks.flatMap((track) => {
    const entries = run.entriesOf(track);
    const unchanged = (entry: KnownFailure): TrackedCase[] =>
      run
        .explainedBy(entry, track)
        .filter((outcome) => changeIn(entry, outcome, run.comparisonOf(entry)) === undefined);
    const settled = new Set(entries.filter((entry) => !isOpen(entry)).flatMap(unchanged));
    const failures = track.outcomes.filter((outcome) => fails(outcome) && !settled.has(outcome));
    for (const entry of entries.filter(isOpen)) replaced.add(entry);
    const revise = seesAllOf(track.backend) && run.hasWholeTracksOf(track.suite) ? relearn : amend;
    return assignFailures(run, track, entries.filter(isOpen), failures).flatMap((assignment) =>
      revise(run, track, assignment),
    );
  });
  const isObsolete = (entry: KnownFailure): boolean =>
    run.isFixed(entry) || (seesAllOf(entry.backend) && run.matchesNothing(entry));
  const kept = run.expectations.failures.filter((entry) => !replaced.has(entry) && !isObsolete(entry));
  return [...kept, ...new Set(rewritten)];
}
