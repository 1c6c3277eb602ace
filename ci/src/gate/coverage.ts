import { paramTable } from '@opdiff/harness/case';
import type { BackendRecord, Suite } from '@opdiff/harness/report';
import { counted, listSome } from '@opdiff/harness/words';
import type { Problem } from '@opdiff/reports/gated';
import { distinct, distinctBy, groupsOf, worstRatio } from '@opdiff/reports/overview';
import { formatRatio } from '@opdiff/reports/words';
import { type Baseline, type Covered, MAX_GROWTH, SUITES } from './expectations.ts';
import type { Run } from './run.ts';
import { rounded } from './signature.ts';
import { isGivenUp, isKernelOf, passes, type Track, trackName } from './track.ts';

/** Growth below this ratio is noise. */
const MIN_RATIO = 0.005;
const MAX_NAMES = 8;

/** The values that ran of each convention that did not stay at its default. */
function conventionsOf({ spec, outcomes }: Track): string | undefined {
  const lists = Object.entries(spec ? paramTable(spec) : {}).flatMap(([name, param]) => {
    if (param.kind !== 'convention') return [];
    const used = param.values.filter((value) => outcomes.some(({ params }) => params[name] === value));
    return used.some((value) => value !== param.values[0]) ? [`${name}=${used.join('|')}`] : [];
  });
  return lists.join(' ') || undefined;
}

function settingsOf({ with: lists }: Covered): string[] {
  return (lists?.split(' ') ?? []).flatMap((list) => {
    const [name, values = ''] = list.split('=');
    return values.split('|').map((value) => `${name}=${value}`);
  });
}

/** Rounding to a 16-bit output alone uses half the radius, and would hide any growth in the other cases. */
function worstWideRatio({ outcomes }: Track): number | undefined {
  const wide = outcomes.filter(({ params }) => (params.act_type ?? 'f32') === 'f32');
  return worstRatio((wide.length > 0 ? wide : outcomes).map(({ result }) => result));
}

export function coveredOf(track: Track): Covered {
  const ratio = track.outcomes.every(passes) ? worstWideRatio(track) : undefined;
  return {
    ran: track.outcomes.length,
    skipped: track.skips.length || undefined,
    ratio: rounded(ratio),
    with: conventionsOf(track),
  };
}

function lostConventions(track: Track, before: Covered): string[] {
  return settingsOf(before).filter((setting) => {
    const [name, value] = setting.split('=');
    return !track.outcomes.some(({ params }) => String(params[name]) === value);
  });
}

function lossIn(run: Run, baseline: Baseline, track: Track, before: Covered): string | undefined {
  // A track that was given up is a problem of its own.
  if (track.skips.some(isGivenUp)) return undefined;
  const now = coveredOf(track);
  const why = track.skips.at(-1)?.reason;
  const isWhole = run.hasWholeTracksOf(track.suite);
  if (isWhole && now.ran === 0) return `ran before, and is now skipped: ${why}`;
  const isCountable = isWhole && baseline.level === run.report.level;
  const lost = isCountable && track.spec ? lostConventions(track, before) : [];
  if (lost.length > 0) return `no longer runs with ${listSome(lost, MAX_NAMES)}`;
  // A further convention adds skips and changes which cases run.
  const hasGrown = settingsOf(now).some((setting) => !settingsOf(before).includes(setting));
  if (before.ran === undefined || !run.repeats(baseline) || hasGrown) return undefined;
  const [skipped, skippedBefore] = [now.skipped ?? 0, before.skipped ?? 0];
  if (skipped > skippedBefore) return `${counted(skipped, 'skip')}, up from ${skippedBefore}: ${why}`;
  return isCountable && (now.ran ?? 0) < before.ran ? `${now.ran} ran, down from ${before.ran}` : undefined;
}

function growthIn(track: Track, { ratio: before }: Covered): string | undefined {
  const { ratio } = coveredOf(track);
  if (before === undefined || ratio === undefined || ratio < MAX_GROWTH * Math.max(before, MIN_RATIO)) return undefined;
  return `still passes, but its worst ratio grew from ${formatRatio(before)} to ${formatRatio(ratio)}`;
}

interface Change {
  readonly kind: Problem['kind'];
  readonly name: string;
  readonly text: string | undefined;
}

function suiteChanges(run: Run, baseline: Baseline, suite: Suite): Change[] {
  const tracks = run.tracks.filter((track) => track.backend === baseline.backend && track.suite === suite);
  const recorded = baseline[`${suite}s`] ?? {};
  const changes = Object.entries(recorded).flatMap(([name, before]): Change[] => {
    const track = tracks.find((each) => trackName(each) === name);
    if (track === undefined) {
      const wasAsked =
        run.hasWholeSuite(suite) || (run.hasWholeTracks && tracks.some((each) => isKernelOf(name, each)));
      return wasAsked ? [{ kind: 'lost coverage', name, text: 'ran before, and is now gone' }] : [];
    }
    return [
      { kind: 'lost coverage', name, text: lossIn(run, baseline, track, before) },
      { kind: 'ratio grew', name, text: baseline.level === run.report.level ? growthIn(track, before) : undefined },
    ];
  });
  const unrecorded = tracks.filter((track) => track.outcomes.length > 0 && !Object.hasOwn(recorded, trackName(track)));
  const text = 'not recorded yet, so the gate would not notice if it stopped running. Record it with --update';
  return [...changes, ...unrecorded.map((track): Change => ({ kind: 'not compared', name: trackName(track), text }))];
}

/** The same change in many tracks is one problem. */
function trackProblems(run: Run, baseline: Baseline): Problem[] {
  const changes = SUITES.flatMap((suite) => suiteChanges(run, baseline, suite)).filter(
    ({ text }) => text !== undefined,
  );
  return groupsOf(changes, ({ text }) => text).map((same) => {
    const names = listSome(
      same.map(({ name }) => name),
      MAX_NAMES,
    );
    return { kind: same[0].kind, backend: baseline.backend, text: `${names} on ${baseline.backend}: ${same[0].text}` };
  });
}

function caveats(run: Run, baseline: Baseline, backend: BackendRecord): string[] {
  const { level, seed, opdiff } = baseline;
  const recorded = `was recorded at level ${level} with seed ${seed}${opdiff ? ` by opdiff ${opdiff}` : ''}`;
  return [
    ...(run.repeats(baseline) ? [] : [`${recorded}. This run has other cases, so counts are not compared`]),
    ...(baseline.hardware && backend.software
      ? [`was recorded on a GPU, and now runs in software: ${backend.adapter}`]
      : []),
  ];
}

function backendProblems(run: Run, baseline: Baseline): Problem[] {
  const backend = run.backendOf(baseline);
  const problem = (kind: Problem['kind'], text: string): Problem => ({
    kind,
    backend: baseline.backend,
    text: `${baseline.backend} ${text}`,
  });
  if (backend === undefined) {
    return run.report.scope?.allBackends
      ? [problem('lost coverage', 'ran before, and is no longer among the backends of the config')]
      : [problem('not compared', 'is recorded, and was not asked to run')];
  }
  if (backend.absent !== undefined)
    return [problem('lost coverage', `ran before, and is now absent: ${backend.absent}`)];
  return [
    ...trackProblems(run, baseline),
    ...caveats(run, baseline, backend).map((text) => problem('not compared', text)),
  ];
}

/** What ran against what is recorded. A backend with no baseline at this level is compared with those of the other levels. */
export function checkCoverage(run: Run): Problem[] {
  const { coverage } = run.expectations;
  const recorded = distinct(coverage.map(({ backend }) => backend));
  const baselines = recorded.flatMap(
    (name) => run.baseline(name) ?? coverage.filter(({ backend }) => backend === name),
  );
  const active = distinct(run.tracks.filter(({ outcomes }) => outcomes.length > 0).map(({ backend }) => backend));
  const unrecorded = active.filter((name) => !recorded.includes(name));
  const text = `nothing is recorded for ${unrecorded.join(', ')}, so the gate cannot notice lost coverage. Record it with --update`;
  const problems = baselines.flatMap((baseline) => backendProblems(run, baseline));
  return [
    ...distinctBy(problems, (problem) => problem.text),
    ...(unrecorded.length > 0 ? [{ kind: 'not compared' as const, text }] : []),
  ];
}
