import type { OpSpec } from '@opdiff/harness/op-spec';
import type { BackendRecord, Level, Suite } from '@opdiff/harness/report';
import type { GatedReport } from '@opdiff/reports/gated';
import { type EntryComparison, maskedMessage } from './case-record.ts';
import { type Baseline, type GateExpectations, isListOfIds, type KnownFailure, suiteOf } from './expectations.ts';
import { selected } from './pattern.ts';
import { matchedFault } from './signature.ts';
import { fails, namedCaseIds, type Track, type TrackedCase, trackName, tracksOf } from './track.ts';

/** A report and the expectations: which entries the report can be compared with, and how exactly. */
export class Run {
  readonly report: GatedReport;
  readonly expectations: GateExpectations;
  readonly tracks: readonly Track[];

  constructor(report: GatedReport, expectations: GateExpectations, specs: readonly OpSpec[]) {
    this.report = report;
    this.expectations = expectations;
    this.tracks = tracksOf(report, specs);
  }

  /** Every track in the report has all its cases. False for a shard, and for a report that `gate` did not write. */
  get hasWholeTracks(): boolean {
    const { complete, shard, scope } = this.report;
    return complete && (shard?.count ?? 1) === 1 && scope !== undefined;
  }

  /** All of the suite was asked for, so a track that is missing is lost coverage. */
  hasWholeSuite(suite: Suite): boolean {
    return this.hasWholeTracks && this.report.scope?.wholeSuites.includes(suite) === true;
  }

  /** `hasWholeTracks` for one suite. A contract's cases are its models, and `--checkpoint` may have left some out. */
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

  /** The run has exactly the cases that the baseline was recorded from. */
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
    if (backend === undefined || ((entry.level ?? 'default') !== 'default' && !this.isAtLevel(entry))) return false;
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
  selectedBy(entry: KnownFailure): TrackedCase[] {
    const tracks = this.tracks.filter(
      (track) => track.backend === entry.backend && this.entriesOf(track).includes(entry),
    );
    return tracks.flatMap(({ outcomes }) => selected(entry, outcomes));
  }

  comparisonOf(entry: KnownFailure): EntryComparison {
    return { seed: this.report.seed, isExact: this.isExact(entry), isWhole: this.hasWholeTracksOf(suiteOf(entry)) };
  }

  /**
   * The failures of the track that the entry is about, however they fail. A case that did not run when the entry
   * was written also counts if it has the entry's fault, or throws the same message.
   */
  explainedBy(entry: KnownFailure, track: Track): TrackedCase[] {
    const failures = track.outcomes.filter((outcome) =>
      entry.flaky ? fails(outcome) : outcome.result.status === (entry.status ?? 'fail'),
    );
    const chosen = selected(entry, failures);
    if (this.isExact(entry)) return chosen;
    const messages =
      entry.status === 'error' && !entry.flaky ? chosen.flatMap((each) => maskedMessage(each) ?? []) : [];
    const causes = new Set([entry.fault, ...(entry.rivals ?? []), ...messages].filter(Boolean));
    const passedBefore = this.casesCheckedFor(entry, track);
    const hasCause = (each: TrackedCase): boolean => causes.has(matchedFault(each) ?? maskedMessage(each));
    return failures.filter((each) => chosen.includes(each) || (hasCause(each) && !passedBefore.has(each.id)));
  }

  /** The cases whose verdicts the entry was written from: every run has the spec's named cases. */
  private casesCheckedFor(entry: KnownFailure, track: Track): Set<string> {
    const baseline = this.baseline(entry.backend, entry.level ?? 'default');
    // Wrong values may show under one seed alone. Errors without `seen` may have given the op up.
    const isConclusive =
      entry.status === 'error'
        ? entry.seen !== undefined || !baseline?.ops?.[trackName(track)]?.skipped
        : baseline?.seed === this.report.seed;
    return new Set(isConclusive && !entry.flaky ? namedCaseIds(track) : []);
  }

  /** Nothing is left for the entry to select, though the run had everything that it was written for. */
  matchesNothing(entry: KnownFailure): boolean {
    if (!this.applies(entry) || !this.isAtLevel(entry) || this.selectedBy(entry).length > 0) return false;
    const hasTrack = this.tracks.some((track) => this.entriesOf(track).includes(entry));
    return hasTrack ? this.hasWholeTracksOf(suiteOf(entry)) : this.hasWholeSuite(suiteOf(entry));
  }

  /** Every case that the entry selects passes. A list of ids says too little about another seed's inputs. */
  isFixed(entry: KnownFailure): boolean {
    const chosen = this.selectedBy(entry);
    const isConclusive = this.isExact(entry) || !isListOfIds(entry);
    return (
      this.hasWholeTracksOf(suiteOf(entry)) && !entry.flaky && isConclusive && chosen.length > 0 && !chosen.some(fails)
    );
  }
}
