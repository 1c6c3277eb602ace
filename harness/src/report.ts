import type { BackendKind } from './device.ts';
import type { Precision } from './precision.ts';

export const REPORT_SCHEMA = 1;

export type Suite = 'op' | 'model' | 'contract';
/** `fail` is a wrong result; `error` is a throw, a crash or a hang. */
export type Status = 'pass' | 'fail' | 'error' | 'skip';
export const LEVELS = ['quick', 'default', 'full'] as const;
export type Level = (typeof LEVELS)[number];

export interface Shard {
  /** From 1. */
  readonly index: number;
  readonly count: number;
}

/** What a contract counted, against what it allows. */
export interface Measure {
  readonly counter: string;
  readonly count: number;
  readonly budget: number;
  /** `file:line` of the calls that spent it. */
  readonly sites?: readonly string[];
  /** The engine sent this figure itself. */
  readonly selfReported?: boolean;
  /** Why the budget is not the usual one, or what the meter cannot resolve. */
  readonly note?: string;
}

/** One verdict. Suite, name, case, backend and kernel together are unique within a report. */
export interface Result {
  suite: Suite;
  /** The op, the stage or the contract. */
  name: string;
  /** The case id, or the model. */
  case: string;
  backend: string;
  kernel?: string;
  status: Status;
  /** On all but `pass`. */
  reason?: string;
  /** All that is wrong in an op's case or a model's stage: `wrong`, `nan`, `write-past-the-end:y`, `threw` and so on. */
  symptoms?: readonly string[];
  /** The worst error / radius, where that is finite. */
  ratio?: number;
  /** The shrunk case of this failure's finding. */
  smallest?: string;
  diagnosis?: string;
  /** On every failure and error: a shell command that shows it again. */
  repeat?: string;
  /** Where it is not full precision. */
  precision?: Precision;
  /** The elements of all operands. */
  size?: number;
  /** The relative L2 error, of a model's stage or of an op's wrong values. */
  error?: number;
  /** The subgroup sizes at which the checking adapter ran it. */
  sanitized?: readonly number[];
  measures?: Measure[];
  /** Its place in the unsharded run, compared element by element, so that shards merge into the same order. */
  order?: number[];
}

/** Error over an output's own axes, with long axes binned. */
export interface HeatMap {
  /** The failing case that it shows: the smallest often has too few elements. */
  readonly case?: string;
  readonly operand: string;
  readonly axes: readonly { readonly name: string; readonly size: number; readonly bins: number }[];
  /** The worst ratio of each bin, row-major. `HEAT_CEILING` stands for anything worse, and for NaN. */
  readonly ratios: readonly number[];
}

export const HEAT_CEILING = 1e9;

/** One element of an output. The numbers are text, as JSON has no NaN. */
export interface ElementRow {
  readonly element: string;
  readonly got: string;
  readonly expected: string;
  readonly allowed: string;
  readonly status: 'right' | 'wrong' | 'worst';
}

/** Of a finding's cases, the one whose values are furthest off. */
export interface WorstCase extends Pick<Result, 'case' | 'error' | 'repeat'> {
  readonly reason: string;
  /** The worst element and its neighbours. */
  readonly elements?: readonly ElementRow[];
}

/** One bug: the failures of one kernel that share a cause, told through the smallest. */
export interface Finding {
  suite: Suite;
  name: string;
  backend: string;
  kernel?: string;
  status: 'fail' | 'error';
  /** The cases that it explains, of `total` that ran. */
  cases: string[];
  total: number;
  smallest: string;
  shrunkFrom?: string;
  /** What is wrong in the smallest case: `y[0]: got 3, expected 5, allowed ±0`. */
  reason: string;
  /** Where an op's values are wrong. */
  worst?: WorstCase;
  failsWhen?: string;
  diagnosis?: string;
  /** The name of the known fault that matched. */
  fault?: string;
  /** Other known faults that fit these cases as well. */
  rivals?: string[];
  repeat: string;
  heatMap?: HeatMap;
  /** Where `--save-failures` put it. */
  savedAs?: string;
}

/**
 * Something that a reader must know and that is no verdict. `unchecked` is code that the run has no evidence on, and
 * `absent` a kernel for which the machine lacks something.
 */
export interface Note {
  readonly kind:
    | 'unchecked'
    | 'absent'
    | 'not covered'
    | 'not deterministic'
    | 'given up'
    | 'filled'
    | 'wide radius'
    | 'hook failed'
    | 'info';
  readonly backend?: string;
  readonly name?: string;
  readonly text: string;
}

export interface BackendRecord {
  readonly name: string;
  /** As given to `--backend`. */
  readonly source: string;
  readonly kind?: BackendKind;
  readonly adapter?: string;
  readonly software?: boolean;
  /** The least and the most invocations in a subgroup of its adapter. */
  readonly subgroupSizes?: readonly number[];
  /** The users' ops that it has kernels for. One with a built-in op's name is not that op. */
  readonly ownOps?: readonly string[];
  /** Why it could not start. */
  readonly absent?: string;
  /** It is absent because its own code failed, and not for what the machine lacks. */
  readonly broken?: boolean;
  /** Its absence is an error: the user said so, or it is broken. */
  readonly required?: boolean;
}

export interface Report {
  schema: typeof REPORT_SCHEMA;
  /** opdiff, node and the platform. */
  versions: Record<string, string>;
  seed: number;
  level: Level;
  shard?: Shard;
  /** False if the run was interrupted. */
  complete: boolean;
  backends: BackendRecord[];
  summary: Record<Status, number>;
  results: Result[];
  findings: Finding[];
  notes: Note[];
}

export function summarize(results: readonly Result[]): Record<Status, number> {
  const summary = { pass: 0, fail: 0, error: 0, skip: 0 };
  for (const { status } of results) summary[status]++;
  return summary;
}

/** What keeps a run from passing though no case may have failed. A shard leaves that to the merged report. */
export function uncheckedOf({ notes, shard }: Report): Note[] {
  return (shard?.count ?? 1) > 1 ? [] : notes.filter(({ kind }) => kind === 'unchecked');
}

/** 0: all passed. 1: a case failed, crashed or hung. 3: a backend is broken or required, or something went unchecked. */
export function exitStatus(report: Report): 0 | 1 | 3 {
  const { backends, summary } = report;
  if (backends.some(({ absent, required }) => absent !== undefined && required)) return 3;
  if (uncheckedOf(report).length > 0) return 3;
  if (summary.fail + summary.error > 0) return 1;
  return summary.pass > 0 ? 0 : 3;
}

/** Sorts results into the order of an unsharded run on one core. Results without an `order` keep their places. */
export function compareOrder(
  { order: a = [] }: Pick<Result, 'order'>,
  { order: b = [] }: Pick<Result, 'order'>,
): number {
  const differing = a.findIndex((step, index) => step !== b[index]);
  return differing < 0 || differing >= b.length ? a.length - b.length : a[differing] - b[differing];
}
