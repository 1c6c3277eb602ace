import { exitStatus, type Report } from '@opdiff/core/commands/front';
import type { ReportPaths } from '@opdiff/core/commands/reporting';
import { startedEarly } from '@opdiff/core/launch/backends';
import type { RunSuite } from '@opdiff/core/suites/run';
import { BackendSet } from './backend-set.ts';
import { catchInterrupts, interruptible } from './interrupt.ts';
import { requiredBackends, type SuiteFlags } from './options.ts';
import { seedOf } from './parsers.ts';
import { textStream } from './stdout.ts';
import { printToStderr, showStatus, terminalOf } from './terminal.ts';

/** Imports a suite and checks its options, while the backends start. */
type LoadSuite = (backends: BackendSet) => Promise<RunSuite>;

/** Runs a suite as the flags say, with progress. After Ctrl-C the report holds what has finished. */
export async function collectReport(flags: SuiteFlags, loadSuite: LoadSuite): Promise<Report> {
  const signal = catchInterrupts();
  const set = new BackendSet(flags);
  // A browser is too costly to start before the rest of the command line is known to be good.
  const early = set.backends.map((backend) =>
    flags.browser || backend.source === 'webgl' ? backend : startedEarly(backend),
  );
  try {
    showStatus('starting');
    const [suite, { runSuites }, { checkFiles }] = await Promise.all([
      loadSuite(set),
      import('@opdiff/core/suites/run'),
      import('@opdiff/core/commands/reporting'),
    ]);
    await checkFiles(flags);
    const seed = seedOf(flags.seed);
    if (flags.seed === 'random') printToStderr(`seed ${seed}`);
    const options = {
      backends: early.map(interruptible),
      require: requiredBackends(flags),
      seed,
      level: flags.level,
      shard: flags.shard,
      timeoutMs: flags.timeout,
      repeatFlags: { browser: flags.browser, 'op-module': flags.opModule },
      progress: showStatus,
      signal,
    };
    return await runSuites(options, suite);
  } finally {
    set.finish();
  }
}

/** Prints the report and writes the files that the flags name. */
export async function publishReport(report: Report, paths: ReportPaths): Promise<void> {
  const { renderTerminal, writeReports } = await import('@opdiff/core/commands/reporting');
  const out = textStream(paths);
  out.write(renderTerminal(report, terminalOf(out)));
  await writeReports(report, paths);
}

/** The whole of a command that runs one suite, down to its exit status. */
export async function runSuiteCommand(flags: SuiteFlags, loadSuite: LoadSuite): Promise<Report> {
  const report = await collectReport(flags, loadSuite);
  await publishReport(report, flags);
  process.exitCode = exitStatus(report);
  return report;
}
