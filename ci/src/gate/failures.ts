import type { Result } from '@opdiff/harness/report';
import { nearestName } from '@opdiff/harness/suggest';
import { counted, listSome } from '@opdiff/harness/words';
import type { Problem } from '@opdiff/reports/gated';
import { groupsOf } from '@opdiff/reports/overview';
import { changeIn, driftOf } from './case-record.ts';
import { type KnownFailure, patternsOf, suiteOf } from './expectations.ts';
import type { Run } from './run.ts';
import { worsening } from './signature.ts';
import { fails, isGivenUp, passes, type Track, type TrackedCase, trackName } from './track.ts';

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
  if (passing.length === 0 || !(run.isExact(entry) || run.isFixed(entry))) return [];
  const share = `${passing.length} of the ${counted(chosen.length, 'case')} expected to fail`;
  const text = `${share} now pass, such as ${passing[0].id} ("${entry.reason}"). Record that with --update`;
  return [about(entry, 'now passes', text)];
}

function matchingNothing(run: Run, entry: KnownFailure): Problem[] {
  if (run.matchesNothing(entry)) {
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

function newFailures(track: Track, unknown: readonly TrackedCase[]): Problem[] {
  return groupsOf(unknown, ({ result }) => result.status).map((group) => {
    const [first] =
      track.suite === 'op' ? group.toSorted((a, b) => (a.result.size ?? 0) - (b.result.size ?? 0)) : group;
    const [noun, lead] = track.suite === 'model' ? ['stage', 'from'] : ['case', 'such as'];
    const cases = group.length === 1 ? first.id : `${counted(group.length, noun)}, ${lead} ${first.id}`;
    const why = (first.result.diagnosis ?? first.result.reason ?? '').split('\n')[0];
    const text = `${trackName(track)} on ${track.backend}: ${cases}: ${why}`;
    return { kind: 'new failure', backend: track.backend, text, repeat: first.result.repeat };
  });
}

function changeInAll(run: Run, entry: KnownFailure, failures: readonly TrackedCase[]): string | undefined {
  const comparison = run.comparisonOf(entry);
  if (entry.flaky || failures.length === 0) return undefined;
  const drift = driftOf(entry, failures, comparison);
  // A signature describes all the failures of an entry together, so a part of them cannot be compared with it.
  if (drift !== undefined || !comparison.isWhole || !run.isAtLevel(entry)) return drift;
  // Its figures are those of one version's bounds. What is on record case by case says more.
  if (!comparison.isExact && entry.seen !== undefined)
    return worsening({ ...entry, fault: undefined, ratio: undefined }, failures);
  return worsening(entry, failures, (run.baseline(entry.backend)?.seed ?? comparison.seed) === comparison.seed);
}

/** Of several entries about one failure, those that have it on record decide. */
function decidingEntries(entries: readonly KnownFailure[], { id }: TrackedCase): readonly KnownFailure[] {
  const informed = entries.filter(({ seen, flaky }) => flaky || seen?.[id] !== undefined);
  return informed.length > 0 ? informed : entries;
}

function checkTrack(run: Run, track: Track, { problems, known }: FailureCheck): void {
  const explained = new Map(run.entriesOf(track).map((entry) => [entry, run.explainedBy(entry, track)]));
  const changed = new Map(
    [...explained.keys()].map((entry) => [entry, [] as { outcome: TrackedCase; change: string }[]]),
  );
  const overall = new Map([...explained].map(([entry, failures]) => [entry, changeInAll(run, entry, failures)]));
  const unknown: TrackedCase[] = [];
  for (const outcome of track.outcomes.filter(fails)) {
    const entries = decidingEntries(
      [...explained.keys()].filter((entry) => explained.get(entry)?.includes(outcome)),
      outcome,
    );
    const changes = entries.map((entry) => changeIn(entry, outcome, run.comparisonOf(entry)));
    const fitting = entries.filter((entry, index) => (changes[index] ?? overall.get(entry)) === undefined);
    const entry = fitting.find(({ fault }) => fault === outcome.fault) ?? fitting[0];
    if (entry !== undefined) known.set(outcome.result, entry.reason);
    else if (entries.length === 0) unknown.push(outcome);
    else if (changes[0] !== undefined) changed.get(entries[0])?.push({ outcome, change: changes[0] });
  }
  for (const [entry, failures] of explained) {
    const [first, ...others] = changed.get(entry) ?? [];
    const more = others.length === 0 ? '' : ` and ${counted(others.length, 'more case')}`;
    const change = first ? `in ${first.outcome.id}${more}: ${first.change}` : overall.get(entry);
    if (change === undefined) continue;
    const text = `a known failure now fails differently: ${change}`;
    problems.push({ ...about(entry, 'new failure', text), repeat: (first?.outcome ?? failures[0]).result.repeat });
  }
  problems.push(...newFailures(track, unknown), ...givenUp(track));
}

function givenUp(track: Track): Problem[] {
  const skips = track.skips.filter(isGivenUp);
  if (skips.length === 0) return [];
  const what = `${counted(skips.length, 'case')} never ran (${skips[0].reason})`;
  const text = `${trackName(track)} on ${track.backend}: ${what}. Once its errors are recorded, opdiff gate runs them all`;
  return [{ kind: 'incomplete', backend: track.backend, text }];
}

function lackingRecords(run: Run, entry: KnownFailure): Problem[] {
  if (entry.seen !== undefined || entry.flaky || !run.selectedBy(entry).some(fails)) return [];
  const text =
    'how each case fails is not recorded, so a second bug in these cases may not be noticed. Record it with --update';
  return [about(entry, 'not compared', text)];
}

/** The report's failures against the known ones, in both directions. */
export function checkFailures(run: Run): FailureCheck {
  const check: FailureCheck = { problems: [], known: new Map() };
  for (const track of run.tracks) checkTrack(run, track, check);
  for (const entry of run.expectations.failures)
    check.problems.push(...nowPassing(run, entry), ...matchingNothing(run, entry), ...lackingRecords(run, entry));
  return check;
}
