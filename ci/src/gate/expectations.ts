import type { Level, Suite } from '@opdiff/harness/report';
import type { Comment } from './comments.ts';

export const EXPECTATIONS_SCHEMA = 1;
export const SUITES: readonly Suite[] = ['op', 'model', 'contract'];
/** On the same inputs, an error or a ratio that grows by more than this factor has changed. */
export const MAX_GROWTH = 3;
/** On other inputs an error varies by luck, so it may grow by this factor. */
export const MAX_GROWTH_BY_LUCK = 10;

/** Which cases of a track an entry is about. With neither `when` nor `cases`: all of them. */
export interface CaseSelection {
  /** Patterns over params, any of which may match. */
  readonly when?: string | readonly string[];
  readonly cases?: readonly string[];
  readonly except?: readonly string[];
}

/** How the cases fail, so that a second bug shows even in cases that fail already. */
export interface Signature {
  readonly fault?: string;
  /** The median. */
  readonly ratio?: number;
  /** The counters of a contract that are over budget. */
  readonly counts?: Readonly<Record<string, number>>;
}

/** How one case failed. */
export interface CaseRecord {
  /** Its symptoms, with spaces between. */
  readonly as?: string;
  readonly message?: string;
  /** The relative L2 error. */
  readonly error?: number;
  readonly ratio?: number;
  /** The known fault that reproduced its output. */
  readonly fault?: string;
  /** Default: 0. */
  readonly seed?: number;
}

/** One entry of `failures`. It has exactly one of `op`, `model` and `contract`. */
export interface KnownFailure extends CaseSelection, Signature, Readonly<Partial<Record<Suite, string>>> {
  readonly backend: string;
  readonly kernel?: string;
  /** A part of the adapter's name. */
  readonly adapter?: string;
  /** `quick` or `full` confines it to that level. */
  readonly level?: Level;
  /** Default: `fail`. */
  readonly status?: 'fail' | 'error';
  /** Its cases may do anything. */
  readonly flaky?: boolean;
  readonly reason: string;
  /** Other faults that fitted as well, and that another seed may name. */
  readonly rivals?: readonly string[];
  /** By case. */
  readonly seen?: Readonly<Record<string, CaseRecord>>;
  /** Where it stood in the file, and in the list. */
  readonly origin?: { readonly line: number; readonly index: number };
}

/** What ran of one track. It is empty if a shard recorded it, since a shard sees only a part. */
export interface Covered {
  readonly ran?: number;
  readonly skipped?: number;
  /** The worst, if all passed. */
  readonly ratio?: number;
  /** The conventions that it ran in, if not only the defaults: `w_type=f32|q4_0 in_place=true`. */
  readonly with?: string;
}

/** What ran on one backend at one level. The seed and the version say which cases those were. */
export interface Baseline extends Readonly<Partial<Record<`${Suite}s`, Readonly<Record<string, Covered>>>>> {
  readonly backend: string;
  /** Where it is not the name. A module that cannot start is known only by its path. */
  readonly source?: string;
  readonly level: Level;
  readonly seed: number;
  readonly opdiff?: string;
  readonly hardware?: boolean;
}

export interface GateExpectations {
  readonly file: string;
  readonly failures: readonly KnownFailure[];
  readonly coverage: readonly Baseline[];
  /** The file's `$schema`. */
  readonly schemaLink?: string;
  readonly comments?: readonly Comment[];
}

export function suiteOf(entry: KnownFailure): Suite {
  return SUITES.find((suite) => entry[suite] !== undefined) ?? 'op';
}

export function patternsOf({ when = [] }: CaseSelection): readonly string[] {
  return typeof when === 'string' ? [when] : when;
}

export function isListOfIds({ when, cases }: CaseSelection): boolean {
  return when === undefined && cases !== undefined;
}
