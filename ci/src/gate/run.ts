import type { OpSpec } from '@opdiff/harness/op-spec';
import type { BackendRecord, Level, Suite } from '@opdiff/harness/report';
import type { GatedReport } from '@opdiff/reports/gated';
import { type Baseline, type Expectations, isListOfIds, type KnownFailure, suiteOf } from './expectations.ts';
import { selected } from './pattern.ts';
import { messageOf, type Setting } from './sighting.ts';
import { matchedFault } from './signature.ts';
import { fails, namedCaseIds, type Outcome, type Track, trackName, tracksOf } from './track.ts';

/** A report beside the expectations: which parts of them it can speak to, and how firmly. */
export class Run {
  readonly report: GatedReport;
  readonly expectations: Expectations;
  readonly tracks: readonly Track[];

  constructor(report: GatedReport, expectations: Expectations, specs: readonly OpSpec[]) {
    this.report = report;
    this.expectations = expectations;
    this.tracks = tracksOf(report, specs);
  }

  /** Each track that is there has all its cases. Not so in a shard, or in a report that the gate did not run. */
  get hasWholeTracks(): boolean {
    const { complete, shard, scope } = this.report;
    return complete && (shard?.count ?? 1) === 1 && scope !== undefined;
  }

  /** A track of this suite that is not there is gone. */
  hasWholeSuite(suite: Suite): boolean {
    return this.hasWholeTracks && this.report.scope?.wholeSuites.includes(suite) === true;
  }

  /** The same for one suite. A contract's cases are its models, and `--checkpoint` may have left some out. */
  hasWholeTracksOf(suite: Suite): boolean {
    return suite === 'contract' ? this.hasWholeSuite(suite) : this.hasWholeTracks;
  }

  /** The backend, if it started. */
  started(name: string): BackendRecord | undefined {
    return this.report.backends.find((backend) => backend.name === name && backend.absent === undefined);
  }

  /** The backend that a baseline is about, whether or not it started. */
  backendOf({ backend, source = backend }: Baseline): BackendRecord | undefined {
    const { backends } = this.report;
    return (
      backends.find(({ name }) => name === backend) ??
      backends.find((each) => each.absent !== undefined && each.source === source)
    );
  }

  baseline(backend: string, level: Level = this.report.level): Baseline | undefined {
    return this.expectations.coverage.find((each) => each.backend === backend && each.level === level);
  }

  /** The run has the very cases that the baseline was recorded from. */
  repeats({ level, seed, opdiff }: Baseline): boolean {
    const { versions } = this.report;
    return level === this.report.level && seed === this.report.seed && (opdiff ?? versions.opdiff) === versions.opdiff;
  }

  isAtLevel(entry: KnownFailure): boolean {
    return (entry.level ?? 'default') === this.report.level;
  }

  /** The entry was written for the cases of this run, so every case that it selects must fail, and as it says. */
  isExact(entry: KnownFailure): boolean {
    const baseline = this.baseline(entry.backend);
    return !entry.flaky && this.isAtLevel(entry) && (baseline === undefined || this.repeats(baseline));
  }

  applies(entry: KnownFailure): boolean {
    const backend = this.started(entry.backend);
    if (backend === undefined || (entry.level === 'full' && this.report.level !== 'full')) return false;
    return (backend.adapter ?? '').toLowerCase().includes(entry.adapter?.toLowerCase() ?? '');
  }

  /** The entries that apply to the track. One that names no kernel is about all the kernels of its op. */
  entriesOf({ backend, suite, subject, kernel }: Track): KnownFailure[] {
    return this.expectations.failures.filter(
      (entry) =>
        entry.backend === backend &&
        entry[suite] === subject &&
        (entry.kernel ?? kernel) === kernel &&
        this.applies(entry),
    );
  }

  /** The cases that the entry selects, failing or not. */
  selectedBy(entry: KnownFailure): Outcome[] {
    const tracks = this.tracks.filter(
      (track) => track.backend === entry.backend && this.entriesOf(track).includes(entry),
    );
    return tracks.flatMap(({ outcomes }) => selected(entry, outcomes));
  }

  settingOf(entry: KnownFailure): Setting {
    return { seed: this.report.seed, isExact: this.isExact(entry), isWhole: this.hasWholeTracksOf(suiteOf(entry)) };
  }

  /**
   * The failures of the track that the entry is about, however they fail. In cases that it cannot have met, its fault
   * speaks for it too, and so does the message of its throws.
   */
  explainedBy(entry: KnownFailure, track: Track): Outcome[] {
    const failures = track.outcomes.filter((outcome) =>
      entry.flaky ? fails(outcome) : outcome.result.status === (entry.status ?? 'fail'),
    );
    const chosen = selected(entry, failures);
    if (this.isExact(entry)) return chosen;
    const messages = entry.status === 'error' && !entry.flaky ? chosen.flatMap((each) => messageOf(each) ?? []) : [];
    const causes = new Set([entry.fault, ...(entry.rivals ?? []), ...messages].filter(Boolean));
    const passedBefore = this.metBy(entry, track);
    const hasCause = (each: Outcome): boolean => causes.has(matchedFault(each) ?? messageOf(each));
    return failures.filter((each) => chosen.includes(each) || (hasCause(each) && !passedBefore.has(each.id)));
  }

  /** The cases whose verdicts the entry was written from: every run has the spec's named cases. */
  private metBy(entry: KnownFailure, track: Track): Set<string> {
    const baseline = this.baseline(entry.backend, entry.level ?? 'default');
    // Wrong values may show under one seed alone. Errors without `seen` may have given the op up.
    const isTelling =
      entry.status === 'error'
        ? entry.seen !== undefined || !baseline?.ops?.[trackName(track)]?.skipped
        : baseline?.seed === this.report.seed;
    return new Set(isTelling && !entry.flaky ? namedCaseIds(track) : []);
  }

  /** Nothing is left for the entry to select, though the run had everything that it was written for. */
  isOrphan(entry: KnownFailure): boolean {
    if (!this.applies(entry) || !this.isAtLevel(entry) || this.selectedBy(entry).length > 0) return false;
    const hasTrack = this.tracks.some((track) => this.entriesOf(track).includes(entry));
    return hasTrack ? this.hasWholeTracksOf(suiteOf(entry)) : this.hasWholeSuite(suiteOf(entry));
  }

  /** Every case that the entry selects passes. A list of ids says too little about another seed's inputs. */
  isMended(entry: KnownFailure): boolean {
    const chosen = this.selectedBy(entry);
    const isTelling = this.isExact(entry) || !isListOfIds(entry);
    return (
      this.hasWholeTracksOf(suiteOf(entry)) && !entry.flaky && isTelling && chosen.length > 0 && !chosen.some(fails)
    );
  }
}
