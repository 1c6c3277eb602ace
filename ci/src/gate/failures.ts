import type { Result } from '@opdiff/harness/report';
import { nearestName } from '@opdiff/harness/suggest';
import type { Problem } from '@opdiff/reports/gated';
import { groupBy } from '@opdiff/reports/overview';
import { counted, listSome } from '@opdiff/reports/words';
import { type KnownFailure, patternsOf, suiteOf } from './expectations.ts';
import type { Run } from './run.ts';
import { worsening } from './signature.ts';
import { fails, type Outcome, passes, type Track, trackName } from './track.ts';

export interface FailureCheck {
  readonly problems: Problem[];
  /** The reason of each failure that is expected. */
  readonly known: Map<Result, string>;
}

function about(entry: KnownFailure, kind: Problem['kind'], text: string): Problem {
  const name = trackName({ subject: entry[suiteOf(entry)] ?? '', kernel: entry.kernel });
  return { kind, backend: entry.backend, text: `${name} on ${entry.backend}: ${text}`, line: entry.origin?.line };
}

function nowPassing(run: Run, entry: KnownFailure): Problem[] {
  const chosen = run.selectedBy(entry);
  const passing = chosen.filter(passes);
  if (passing.length === 0 || !(run.isExact(entry) || run.isMended(entry))) return [];
  const share = `${passing.length} of the ${counted(chosen.length, 'case')} expected to fail`;
  const text = `${share} now pass, such as ${passing[0].id} ("${entry.reason}"). Record that with --update`;
  return [about(entry, 'now passes', text)];
}

function matchingNothing(run: Run, entry: KnownFailure): Problem[] {
  if (run.isOrphan(entry)) {
    const selection = [...patternsOf(entry).map((pattern) => `"${pattern}"`), ...(entry.cases ?? [])];
    return [about(entry, 'matches nothing', `${listSome(selection, 3) || 'the entry'} matches no case that ran`)];
  }
  const names = [
    ...run.report.backends.map(({ name }) => name),
    ...run.expectations.coverage.map(({ backend }) => backend),
  ];
  if (names.includes(entry.backend)) return [];
  const hint = `Did you mean "${nearestName(entry.backend, names)}"?`;
  return [about(entry, 'matches nothing', `no backend of this name ran, now or when the file was written. ${hint}`)];
}

function newFailures(track: Track, unknown: readonly Outcome[]): Problem[] {
  return [...groupBy(unknown, ({ result }) => result.status).values()].map((group) => {
    const [first] =
      track.suite === 'op' ? group.toSorted((a, b) => (a.result.size ?? 0) - (b.result.size ?? 0)) : group;
    const cases =
      group.length === 1
        ? first.id
        : `${counted(group.length, track.suite === 'model' ? 'stage' : 'case')}, ${track.suite === 'model' ? 'from' : 'such as'} ${first.id}`;
    const why = (first.result.diagnosis ?? first.result.reason ?? '').split('\n')[0];
    const text = `${trackName(track)} on ${track.backend}: ${cases}: ${why}`;
    return { kind: 'new failure', backend: track.backend, text, repeat: first.result.repeat };
  });
}

function checkTrack(run: Run, track: Track, { problems, known }: FailureCheck): void {
  const accounted = new Set<Outcome>();
  for (const entry of run.entriesOf(track)) {
    const explained = run.explainedBy(entry, track);
    for (const outcome of explained) accounted.add(outcome);
    // A signature describes all the failures of an entry together, so a part of them cannot be held against it.
    const isComparable = run.hasWholeTracksOf(track.suite) && run.isExact(entry) && explained.length > 0;
    const change = isComparable ? worsening(entry, explained) : undefined;
    if (change !== undefined) {
      const text = `the cases that were expected to fail now fail differently: ${change}`;
      problems.push({ ...about(entry, 'new failure', text), repeat: explained[0].result.repeat });
      continue;
    }
    for (const { result, fault } of explained)
      if (!known.has(result) || fault === entry.fault) known.set(result, entry.reason);
  }
  problems.push(
    ...newFailures(
      track,
      track.outcomes.filter((outcome) => fails(outcome) && !accounted.has(outcome)),
    ),
  );
}

/** The report's failures against the known ones, in both directions. */
export function checkFailures(run: Run): FailureCheck {
  const check: FailureCheck = { problems: [], known: new Map() };
  for (const track of run.tracks) checkTrack(run, track, check);
  for (const entry of run.expectations.failures)
    check.problems.push(...nowPassing(run, entry), ...matchingNothing(run, entry));
  return check;
}
