import type { Backend } from './device.ts';
import type { BackendRecord, Finding, Level, Note, Result, Shard } from './report.ts';
import type { Session } from './session.ts';
import type { Flags } from './shell.ts';

/** Where a suite puts what it has found, as it goes, so that an interrupted run still has it. */
export interface Collector {
  readonly results: Result[];
  readonly findings: Finding[];
  readonly notes: Note[];
}

/** What the op, model and contract suites all run with. */
export interface SuiteContext extends Collector {
  readonly sessions: readonly Session[];
  /** Backends that could not start. A suite gives each of them a skip for everything that it would have run. */
  readonly absent: readonly BackendRecord[];
  /** All that were asked for, started or not. */
  readonly backends?: readonly Backend[];
  /** Backends that only the checking adapter can run here. */
  readonly checkedOnly?: readonly Session[];
  readonly seed: number;
  readonly level: Level;
  readonly shard?: Shard;
  /** For one case. Default: a limit that grows with the case. */
  readonly timeoutMs?: number;
  /** A suite stops at its next case once this is aborted. */
  readonly signal?: AbortSignal;
  /** Flags that every repeat command needs besides the seed and the timeout, such as `--browser`. */
  readonly repeatFlags?: Flags;
  /** Replaces what the report says of the backend with this source. */
  restate?(record: BackendRecord): void;
  /** Says what is running now. */
  progress?(label: string): void;
}

/** What a caller may choose of a context. The seed defaults to 0, and the level to `default`. */
export type SuiteSettings = Partial<Omit<SuiteContext, keyof Collector | 'sessions' | 'absent'>>;

export function newContext(
  settings: SuiteSettings,
  sessions: readonly Session[],
  absent: readonly BackendRecord[] = [],
): SuiteContext {
  const { seed = 0, level = 'default' } = settings;
  return { ...settings, seed, level, sessions, absent, results: [], findings: [], notes: [] };
}

/** Whether the unit of work with this running number belongs to the shard. */
export function inShard(unit: number, shard: Shard | undefined): boolean {
  return shard === undefined || unit % shard.count === shard.index - 1;
}
