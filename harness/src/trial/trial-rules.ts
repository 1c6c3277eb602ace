/** How often a case runs, and how long each run may take. */

import { bytesOfCase, type Case, workOf } from '../case.ts';
import { defaultLimitMs, SLOWEST_WORK_PER_MS } from '../recorder.ts';
import type { TestedKernel } from './kernel.ts';

/** Larger cases run once: the small ones show races and stray writes as well. */
const MAX_BYTES_REPEATED = 4 * 2 ** 20;
/** In software, a workgroup with barriers is slow however little it does. Thin cases have up to about this many. */
const MAX_WORKGROUPS = 2 ** 17;
const SLOWEST_WORKGROUP_MS = { host: 0, webgpu: 1, webgl: 0 };

export interface TrialOptions {
  readonly timeoutMs?: number;
  /** Other bits on a repeat are a failure. */
  readonly deterministic?: boolean;
}

export function isSmall(testCase: Case): boolean {
  return bytesOfCase(testCase) <= MAX_BYTES_REPEATED;
}

/** For each run, whether its bindings are widened: exact ones first, then ones that let a stray write reach the guard band. */
export function bindingsOf(testCase: Case, { deterministic }: TrialOptions): boolean[] {
  return deterministic || isSmall(testCase) ? [false, true] : [false];
}

export function limitMsOf({ session }: TestedKernel, testCase: Case, { timeoutMs }: TrialOptions): number {
  if (timeoutMs !== undefined) return timeoutMs;
  const { kind } = session.info;
  const work = workOf(testCase);
  const workgroupsMs = Math.min(work, MAX_WORKGROUPS) * SLOWEST_WORKGROUP_MS[kind];
  return defaultLimitMs('op', kind, workgroupsMs + work / SLOWEST_WORK_PER_MS);
}
