import type { OpSpec } from '@opdiff/harness/op-spec';
import type { BackendRecord, Suite } from '@opdiff/harness/report';
import type { GatedReport } from '@opdiff/reports/gated';
import { coveredOf } from './coverage.ts';
import { type Baseline, type Covered, type GateExpectations, SUITES } from './expectations.ts';
import { Run } from './run.ts';
import { isKernelOf, trackName } from './track.ts';
import { updatedFailures } from './update-failures.ts';

/** A ratio that has moved by less than this factor is left as recorded, so that the file does not churn. */
const STEADY = 1.5;

/** A baseline has one seed and one version, so only a run of all that it records can move it to another. */
function seesAllOf(run: Run, backend: string): boolean {
  const baseline = run.baseline(backend);
  if (baseline === undefined || run.repeats(baseline)) return run.hasWholeTracks;
  const hasRun = (suite: Suite, name: string): boolean =>
    run.hasWholeTracksOf(suite) &&
    run.tracks.some((track) => track.backend === backend && track.suite === suite && isKernelOf(name, track));
  const isSeen = (suite: Suite): boolean =>
    run.hasWholeSuite(suite) || Object.keys(baseline[`${suite}s`] ?? {}).every((name) => hasRun(suite, name));
  return run.hasWholeTracks && SUITES.every(isSeen);
}

function withSteadyRatio(now: Covered, { ratio: before }: Covered = {}): Covered {
  if (before === undefined || now.ratio === undefined) return now;
  return now.ratio <= before * STEADY && before <= now.ratio * STEADY ? { ...now, ratio: before } : now;
}

function updatedSuite(run: Run, backend: string, suite: Suite): Record<string, Covered> {
  const before = new Map(Object.entries(run.baseline(backend)?.[`${suite}s`] ?? {}));
  const tracks = run.tracks.filter((track) => track.backend === backend && track.suite === suite);
  const active = tracks.filter(({ outcomes }) => outcomes.length > 0);
  if (!seesAllOf(run, backend) || !run.hasWholeTracksOf(suite))
    return Object.fromEntries([...active.map((track) => [trackName(track), {}]), ...before]);
  const unseen = [...before].filter(
    ([name]) => !run.hasWholeSuite(suite) && !tracks.some((track) => isKernelOf(name, track)),
  );
  const seen = active.map((track) => [
    trackName(track),
    withSteadyRatio(coveredOf(track), before.get(trackName(track))),
  ]);
  return Object.fromEntries([...unseen, ...seen]);
}

function updatedBaseline(run: Run, { name, source, kind, software }: BackendRecord): Baseline {
  const { level, seed, versions } = run.report;
  const kept = seesAllOf(run, name) ? undefined : run.baseline(name);
  return {
    backend: name,
    source: source === name ? undefined : source,
    level,
    seed,
    opdiff: versions.opdiff,
    hardware: (kind !== 'host' && software === false) || undefined,
    ...kept,
    ...Object.fromEntries(SUITES.map((suite) => [`${suite}s`, updatedSuite(run, name, suite)])),
  };
}

/** The expectations that this report meets. What it says nothing about stays as it is. */
export function updated(
  report: GatedReport,
  expectations: GateExpectations,
  specs: readonly OpSpec[],
): GateExpectations {
  const run = new Run(report, expectations, specs);
  const started = report.backends.filter(({ absent }) => absent === undefined);
  const kept = expectations.coverage.filter((baseline) => {
    if (run.backendOf(baseline) === undefined) return !report.scope?.allBackends;
    return baseline.level !== report.level || run.started(baseline.backend) === undefined;
  });
  return {
    ...expectations,
    failures: updatedFailures(run, (backend) => seesAllOf(run, backend)),
    coverage: [...kept, ...started.map((backend) => updatedBaseline(run, backend))],
  };
}
