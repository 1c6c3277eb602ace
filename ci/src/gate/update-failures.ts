import { distinct, groupBy, keyOf } from '@opdiff/reports/overview';
import { oneLine } from '@opdiff/reports/words';
import { isListOfIds, type KnownFailure } from './expectations.ts';
import { learnSelection } from './learn.ts';
import { selected } from './pattern.ts';
import type { Run } from './run.ts';
import { changeIn, withSightings } from './sighting.ts';
import { signatureOf, worsening } from './signature.ts';
import { fails, type Outcome, passes, type Track } from './track.ts';

const MAX_REASON_CHARACTERS = 160;

/** An entry and the failures that it is to stand for. */
interface Claim {
  readonly entry: KnownFailure;
  readonly failures: Outcome[];
}

function newEntry(run: Run, track: Track, failures: readonly Outcome[]): KnownFailure {
  const { result } = failures.find((failure) => failure.result.diagnosis !== undefined) ?? failures[0];
  return {
    backend: track.backend,
    [track.suite]: track.subject,
    kernel: track.kernel,
    level: run.report.level === 'full' ? 'full' : undefined,
    cases: [],
    status: result.status === 'error' ? 'error' : undefined,
    fault: signatureOf(failures).fault,
    reason: oneLine((result.diagnosis ?? result.reason ?? '').split('\n')[0], MAX_REASON_CHARACTERS) || result.status,
  };
}

/** Failures that one pattern describes are one entry, whatever faults were named for them. */
function byCause(track: Track, failures: readonly Outcome[]): Outcome[][] {
  return [...groupBy(failures, ({ result }) => result.status).values()].flatMap((group) => {
    const { when, cases } = learnSelection(group, track.outcomes.filter(passes));
    const isSimple = cases === undefined && !Array.isArray(when);
    return isSimple ? [group] : [...groupBy(group, ({ fault }) => keyOf(fault)).values()];
  });
}

/** Shares the failures out: to the entry that selects them, else to one with their cause, else to a new one. */
function claimsOf(run: Run, track: Track, entries: readonly KnownFailure[], failures: readonly Outcome[]): Claim[] {
  const claims = entries.map((entry): Claim => ({ entry, failures: [] }));
  const selections = claims.map(({ entry }) => new Set(selected(entry, failures)));
  const loose = failures.filter((failure) => {
    const able = claims.filter(({ entry }, index) => selections[index].has(failure) && hasStatus(entry, failure));
    const claim = able.find(({ entry }) => entry.fault === failure.fault) ?? able[0];
    claim?.failures.push(failure);
    return claim === undefined;
  });
  for (const group of byCause(track, loose)) {
    const { fault } = signatureOf(group);
    const sameCause = claims.find(
      ({ entry }) => fault !== undefined && entry.fault === fault && hasStatus(entry, group[0]),
    );
    if (sameCause === undefined)
      claims.push({ entry: inherit(newEntry(run, track, group), claims, group), failures: group });
    else sameCause.failures.push(...group);
  }
  return claims;
}

function hasStatus({ status = 'fail' }: KnownFailure, { result }: Outcome): boolean {
  return result.status === status;
}

/** Cases that went from wrong results to errors, or back, keep what was written about them. */
function inherit(entry: KnownFailure, claims: readonly Claim[], group: readonly Outcome[]): KnownFailure {
  const emptied = claims.find((claim) => claim.failures.length === 0 && selected(claim.entry, group).length > 0)?.entry;
  return emptied ? { ...entry, reason: emptied.reason, adapter: emptied.adapter, origin: emptied.origin } : entry;
}

/** With every case at hand. An entry that is still right stays as it was written, unless it is a bare list of ids. */
function relearn(run: Run, track: Track, { entry, failures }: Claim): KnownFailure[] {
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
  const { seen, rivals } = withSightings(entry, covered, { ...run.settingOf(entry), isExact: true });
  if (isRight && keepsSelection)
    return [{ ...revised, ratio: entry.ratio ?? signature.ratio, counts: signature.counts, seen, rivals }];
  return [{ ...revised, ...signature, fault: signatureOf(own).fault, seen, rivals }];
}

function amendedList(
  list: readonly string[] | undefined,
  add: readonly Outcome[],
  remove: readonly Outcome[],
): string[] {
  const removed = new Set(remove.map(({ id }) => id));
  return distinct([...(list ?? []), ...add.map(({ id }) => id)])
    .filter((id) => !removed.has(id))
    .sort();
}

/** With only some of the cases at hand, only ids are safe: a new pattern would also speak for cases that did not run. */
function amend(run: Run, track: Track, { entry: before, failures }: Claim): KnownFailure[] {
  // A first record from a part of an entry's cases would be held against the others.
  const canStart = before.origin === undefined || run.hasWholeTracksOf(track.suite);
  const mayRecord = before.kernel === track.kernel && (before.seen !== undefined || canStart);
  const entry = mayRecord ? withSightings(before, failures, { ...run.settingOf(before), isWhole: false }) : before;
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

/** The entries that the run can speak to are rewritten, and all others are kept. */
export function updatedFailures(run: Run, seesAllOf: (backend: string) => boolean): KnownFailure[] {
  const isOpen = (entry: KnownFailure): boolean => !entry.flaky && run.isAtLevel(entry);
  const replaced = new Set<KnownFailure>();
  const tracks = run.tracks.filter(({ backend, outcomes }) => run.started(backend) && outcomes.length > 0);
  const rewritten = tracks.flatMap((track) => {
    const entries = run.entriesOf(track);
    const unchanged = (entry: KnownFailure): Outcome[] =>
      run.explainedBy(entry, track).filter((outcome) => changeIn(entry, outcome, run.settingOf(entry)) === undefined);
    const settled = new Set(entries.filter((entry) => !isOpen(entry)).flatMap(unchanged));
    const failures = track.outcomes.filter((outcome) => fails(outcome) && !settled.has(outcome));
    for (const entry of entries.filter(isOpen)) replaced.add(entry);
    const revise = seesAllOf(track.backend) && run.hasWholeTracksOf(track.suite) ? relearn : amend;
    return claimsOf(run, track, entries.filter(isOpen), failures).flatMap((claim) => revise(run, track, claim));
  });
  const isSpent = (entry: KnownFailure): boolean =>
    run.isMended(entry) || (seesAllOf(entry.backend) && run.isOrphan(entry));
  const kept = run.expectations.failures.filter((entry) => !replaced.has(entry) && !isSpent(entry));
  return [...kept, ...new Set(rewritten)];
}
