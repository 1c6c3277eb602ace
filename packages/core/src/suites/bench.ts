import { cpus } from 'node:os';
import { benchOps } from '@opdiff/harness/bench/op-bench';
import { BENCH_SCHEMA, type BenchCollector, type BenchReport } from '@opdiff/harness/bench/record';
import { isSameFile, writeAtomically } from '@opdiff/harness/node/output';
import type { Report } from '@opdiff/harness/report';
import { compared, readBench } from '@opdiff/reports/bench/compare';
import { renderBench } from '@opdiff/reports/bench/render';
import type { TerminalOptions } from '@opdiff/reports/terminal/screen';
import type { ModelOptions } from '../models/options.ts';
import { type OpOptions, opSuiteOptions, selection } from './ops.ts';
import type { RunSuite } from './run.ts';

export interface BenchOptions extends Pick<OpOptions, 'ops' | 'cases' | 'maxBytes'>, ModelOptions {
  /** A checkpoint or a preset. With it, only the ops and cases that are named run. */
  readonly model?: string;
  readonly workingSetBytes?: number;
  /** An earlier file of figures. */
  readonly compare?: string;
  readonly json?: string;
}

/** One run of `opdiff bench`: a suite, and what becomes of its figures. */
export class Bench {
  private readonly options: BenchOptions;
  private readonly collector: BenchCollector = { results: [], copyRates: new Map() };
  private earlier: BenchReport | undefined;

  constructor(options: BenchOptions) {
    this.options = options;
  }

  /** Rejects with a `UsageError` for a bad op, case, model or file, before anything is measured. */
  async suite(known: Pick<OpOptions, 'specs' | 'hasModules'> = {}): Promise<RunSuite> {
    const { collector } = this;
    const options = { ...this.options, ...known };
    const { model, ops = [], cases = [], workingSetBytes, compare } = options;
    if (!options.hasModules) selection(options);
    this.earlier = compare === undefined ? undefined : await readBench(compare);
    const modelSuite =
      model === undefined ? undefined : await (await import('./bench-model.ts')).modelBench(model, options, collector);
    return async (context) => {
      const opOptions = { ...(await opSuiteOptions(options, context)), workingSetBytes };
      if (model === undefined || ops.length + cases.length > 0) await benchOps(context, opOptions, collector);
      await modelSuite?.(context);
    };
  }

  /** Takes the report of the run that the suite was part of. */
  report({ versions, seed, level, complete, backends }: Report): BenchReport {
    const { results, copyRates } = this.collector;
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
    return this.earlier ? compared(report, this.earlier) : report;
  }

  render(report: BenchReport, terminal: TerminalOptions): string {
    return renderBench(report, this.earlier, terminal);
  }

  /** Says why, if the figures are not written: a run that is cut short must not replace its own baseline. */
  async write(report: BenchReport): Promise<string | undefined> {
    const { json, compare } = this.options;
    if (json === undefined) return undefined;
    const isWhole = report.complete && benchStatus(report) === 0;
    if (!isWhole && compare !== undefined && isSameFile(json, compare)) {
      return `${json} keeps its earlier figures, since this run did not time all that it should.`;
    }
    await writeAtomically('the figures', json, `${JSON.stringify(report, undefined, 2)}\n`);
    return undefined;
  }
}

/** No time and no verdict changes it: 3 if a required backend is absent or no case ran, and else 0. */
export function benchStatus({ backends, results }: BenchReport): 0 | 3 {
  const lacksRequired = backends.some(({ absent, required }) => absent !== undefined && required);
  return lacksRequired || results.every(({ status }) => status === 'skip') ? 3 : 0;
}
