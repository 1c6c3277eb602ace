// The two commands that end in the gate's verdict.
import { visible } from '@opdiff/core/commands/front';
import { checkFiles } from '@opdiff/core/commands/reporting';
import { loadProject, type ProjectOptions } from '@opdiff/core/load/project';
import { gateSuite, type Narrowing, scopeOf } from '@opdiff/core/suites/gate';
import {
  Gatekeeper,
  type GateOptions,
  type GateOutcome,
  readAndMerge,
  tellGitHub,
  withPlainLog,
} from '@opdiff/core/suites/gatekeeper';
import type { SuiteFlags } from './options.ts';
import { textStream } from './stdout.ts';
import { collectReport, publishReport } from './suite-command.ts';

type GateFlags = SuiteFlags & ProjectOptions & GateOptions & Narrowing;

/** Prints and writes the outcome that `judge` reaches, and sets the exit status. */
async function publishGate(flags: GateFlags, judge: () => Promise<GateOutcome>): Promise<void> {
  const out = textStream(flags);
  const { report, exitStatus } = await withPlainLog(out, async () => {
    const outcome = await judge();
    await publishReport(outcome.report, flags);
    if (outcome.message !== undefined) out.write(`${visible(outcome.message)}\n`);
    return outcome;
  });
  await tellGitHub(out, report);
  process.exitCode = exitStatus;
}

export function runGate(ops: readonly string[], flags: GateFlags): Promise<void> {
  return publishGate(flags, async () => {
    const project = await loadProject({ ...flags, startsBackends: flags.backend === undefined });
    const gatekeeper = await Gatekeeper.open(project, flags);
    const narrowing = { ...flags, ops: ops.length > 0 ? ops : undefined };
    const { backends: backend, opModules: opModule } = project.config;
    const { require, level, seed, timeout, browser, fill, sanitize } = project.config;
    const settings = { backend, require, level, seed, timeout, browser, fill, opModule, sanitize, ...flags };
    const files = { models: flags.checkpoint ?? project.config.checkpoints, inputs: gatekeeper.inputs };
    const report = await collectReport({ ...settings, ...files }, () =>
      gateSuite(project, narrowing, gatekeeper, settings.fill),
    );
    return gatekeeper.judge({ ...report, scope: scopeOf(project, narrowing) });
  });
}

export function gateReports(files: readonly string[], flags: GateFlags): Promise<void> {
  return publishGate(flags, async () => {
    const gatekeeper = await Gatekeeper.open(await loadProject(flags), flags);
    await checkFiles({ ...flags, inputs: [...files, ...gatekeeper.inputs] });
    return gatekeeper.judge(await readAndMerge(files));
  });
}
