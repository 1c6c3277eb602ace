import { cpus } from 'node:os';
import { benchOps } from '@opdiff/harness/bench/op-bench';
import { BENCH_SCHEMA, type BenchCollector, type BenchReport } from '@opdiff/harness/bench/record';
import { isSameFile, writeAtomically } from '@opdiff/harness/node/output';
import type { Report } from '@opdiff/harness/report';
import { compared } from '@opdiff/reports/bench/compare';
import type { ModelOptions } from '../models/options.ts';
import { withProductThreads } from '../models/products/pool.ts';
import { type OpOptions, opSuiteOptions, selection } from './ops.ts';
import type { RunSuite } from './run.ts';

export { readBench } from '@opdiff/reports/bench/compare';
export { renderBench } from '@opdiff/reports/bench/render';

export interface BenchOptions extends OpOptions, ModelOptions {
  /** A checkpoint or a preset. With it, only the ops and cases that are named run. */
  readonly model?: string;
  readonly workingSetBytes?: number;
}

/** Rejects with a `UsageError` for a bad op, case or model, before anything is measured. */
export async function benchSuite(options: BenchOptions, collector: BenchCollector): Promise<RunSuite> {
  const { model, ops = [], cases = [], workingSetBytes } = options;
  if (!options.hasModules) selection(options);
  const modelSuite =
    model === undefined ? undefined : await (await import('./bench-model.ts')).modelBench(model, options, collector);
  return async (context) => {
    const opOptions = { ...(await opSuiteOptions(options, context)), workingSetBytes };
    if (model === undefined || ops.length + cases.length > 0)
      await withProductThreads(() => benchOps(context, opOptions, collector));
    await modelSuite?.(context);
  };
}

/** What the suite has collected, with the facts of the run that it was part of. */
export function benchReport(run: Report, { results, copyRates }: BenchCollector, earlier?: BenchReport): BenchReport {
  const { versions, seed, level, complete, backends } = run;
  const report: BenchReport = {
    schema: BENCH_SCHEMA,
    kind: 'bench',
    versions,
    processor: `${cpus().length} × ${cpus()[0]?.model ?? 'unknown'}`,
    seed,
    level,
    complete,
    backends: backends.map((backend) => ({ ...backend, copyGbPerSecond: copyRates.get(backend.name) })),
    results: [...results],
  };
  return earlier ? compared(report, earlier) : report;
}

/** Says why, if the figures are not written: a run that is cut short must not replace its own baseline. */
export async function writeBench(report: BenchReport, json: string, compare?: string): Promise<string | undefined> {
  const isWhole = report.complete && benchStatus(report) === 0;
  if (!isWhole && compare !== undefined && isSameFile(json, compare)) {
    return `${json} keeps its earlier figures, since this run did not time all that it should.`;
  }
  await writeAtomically('the figures', json, `${JSON.stringify(report, undefined, 2)}\n`);
  return undefined;
}

/** No time and no verdict changes it: 3 if a required backend is absent or no case ran, and else 0. */
export function benchStatus({ backends, results }: BenchReport): 0 | 3 {
  const lacksRequired = backends.some(({ absent, required }) => absent !== undefined && required);
  return lacksRequired || results.every(({ status }) => status === 'skip') ? 3 : 0;
}
