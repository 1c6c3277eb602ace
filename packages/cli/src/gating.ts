import { visible } from '@opdiff/core/commands/front';
import type { ReportPaths } from '@opdiff/core/commands/reporting';
import type { Project } from '@opdiff/core/load/project';
import type { GateOptions, GateOutcome } from '@opdiff/core/suites/gatekeeper';
import type { Command } from 'commander';
import { textStream } from './stdout.ts';
import { publishReport } from './suite-command.ts';

export interface GatingFlags extends GateOptions, ReportPaths {
  readonly config?: string;
}

/** The flags of the commands that end in the gate's verdict. */
export function addGatingOptions(command: Command): Command {
  return command
    .option('--config <file>', 'the config (default: opdiff.config.ts or .json, if there is one)')
    .option('--expectations <file>', 'the known failures and coverage (default: opdiff.expectations.json)')
    .option('--update', 'rewrite the expectations so that this run meets them');
}

/** The files that a project has the gate read. */
export function projectInputs({ file, config }: Project, flags: GatingFlags): (string | undefined)[] {
  return [file, flags.expectations ?? config.expectations, ...(config.opModules ?? [])];
}

/** Prints and writes the outcome that `judge` reaches, and sets the exit status. */
export async function publishGate(flags: GatingFlags, judge: () => Promise<GateOutcome>): Promise<void> {
  const { tellGitHub, withPlainLog } = await import('@opdiff/core/commands/github');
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
