import type { Report, Result, Suite } from '@opdiff/harness/report';

/** What a run meant to cover, so that the gate can tell what is gone from what was not asked for. */
export interface Scope {
  /** The backends are all those of the config. */
  readonly allBackends: boolean;
  /** The suites that no flag narrowed or left out. */
  readonly wholeSuites: readonly Suite[];
}

export type ProblemKind =
  | 'new failure'
  | 'now passes'
  | 'lost coverage'
  | 'absent'
  | 'incomplete'
  | 'nothing ran'
  | 'unchecked'
  | 'ratio grew'
  | 'matches nothing'
  | 'not compared';

export interface Problem {
  readonly kind: ProblemKind;
  readonly text: string;
  readonly repeat?: string;
  /** The line of the expectations file that it is about. */
  readonly line?: number;
  readonly backend?: string;
}

export interface GateVerdict {
  readonly passed: boolean;
  /** The path of the expectations file. */
  readonly file: string;
  readonly failures: readonly Problem[];
  readonly warnings: readonly Problem[];
}

export interface GatedResult extends Result {
  /** The expectations file's reason, if it records this failure. */
  known?: string;
}

/** A report, with what the gate adds if it has judged it. */
export interface GatedReport extends Report {
  results: GatedResult[];
  scope?: Scope;
  gate?: GateVerdict;
}
