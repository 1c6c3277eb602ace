import type { Report } from '@opdiff/harness/report';
import type { BackendSource, CaseOptions } from './options.ts';

export interface RunOptions extends CaseOptions {
  /** Default: the three built in. */
  readonly backends?: readonly BackendSource[];
  /** Ends the run early. The report then holds what has finished, with `complete: false`. */
  readonly signal?: AbortSignal;
}

/**
 * Does what `opdiff run` does, and gives the report. A wrong kernel is no rejection: ask `exitStatus`.
 * It rejects with `UsageError` for bad options or modules, and with `BackendAbsent` for a backend that is
 * broken, or required and absent.
 */
export async function run(options: RunOptions = {}): Promise<Report> {
  const { runOps } = await import('./run-ops.ts');
  return runOps(options);
}
