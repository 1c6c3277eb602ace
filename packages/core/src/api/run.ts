import type { Report } from '@opdiff/harness/report';
import type { RunOptions } from './options.ts';

/**
 * Does what `opdiff run` does, and gives the report. A wrong kernel is no rejection: ask `exitStatus`.
 * It rejects with `UsageError` for bad options or modules, and with `BackendAbsent` for a backend that is
 * broken, or required and absent.
 */
export async function run(options: RunOptions = {}): Promise<Report> {
  const { runOps } = await import('./run-ops.ts');
  return runOps(options);
}
