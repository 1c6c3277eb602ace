import type { Case } from '../case.ts';
import type { Rerun } from '../diagnose/reproduce.ts';
import type { OpSpec } from '../op-spec.ts';
import type { Precision } from '../precision.ts';
import type { Finding, Result } from '../report.ts';
import type { Session } from '../session.ts';
import type { DrawnCase } from '../trial/draw.ts';
import type { TestedKernel } from '../trial/kernel.ts';
import type { TrialResult } from '../trial/trial.ts';
import type { CallPlan } from './call-plan.ts';

/** A case that a kernel supports, with its place in the report. */
export interface PlannedCase {
  readonly kernel: TestedKernel;
  readonly testCase: Case;
  readonly precision: Precision;
  readonly order: number[];
}

/** The outputs that a kernel gave elsewhere. They can be judged again, but it cannot be run again. */
export interface Recording {
  trial(kernel: TestedKernel, drawn: DrawnCase, precision: Precision): Promise<TrialResult>;
  repeatCommand(cases: readonly Case[]): string;
}

export interface OpSuiteOptions {
  readonly specs: readonly OpSpec[];
  /** Run just these, in order, instead of each op's plan. */
  readonly cases?: readonly Case[];
  /** Run a model's calls instead of each op's plan. */
  readonly calls?: CallPlan;
  /** Run only the kernels of this name. */
  readonly kernel?: string;
  /** For each op and kernel. Default: 12, or 60 at the full level. */
  readonly randomCases?: number;
  /** Leave out the planned cases of more work than this. Only opdiff's scoring of itself does. */
  readonly maxWork?: number;
  /** Go on drawing new cases for this long, shared evenly among the ops. */
  readonly fuzzMs?: number;
  /** Other bits on a repeat are a failure. */
  readonly deterministic?: boolean;
  /** A session of the context. It runs the other backends' cases instead of its own, and is compared with them. */
  readonly against?: Session;
  /** Whether crashes and hangs of this op are on record, so that they must not keep its other cases from running. */
  expectsErrors?(backend: string, op: string): boolean;
  /** Where several jobs share the ops: whether this job is the one to run the op at this place in `specs`. */
  claim?(step: number): boolean;
  /** Gets each case in place of its kernel, so that nothing is drawn or run. */
  onPlanned?(planned: PlannedCase): void;
  /** Is judged in place of a run of the kernel. */
  readonly recording?: Recording;
  /** Sees each case that a kernel has run for the report. */
  onTrial?(result: Result, run: Rerun): void;
  /** Sees each finding with its smallest case, unless that did not fail again. */
  onFinding?(finding: Finding, run: Rerun): Promise<void>;
}
