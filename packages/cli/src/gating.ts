import { visible } from '@opdiff/core/commands/front';
import type { ReportPaths } from '@opdiff/core/commands/reporting';
import type { Project } from '@opdiff/core/load/project';
import type { GateOptions, Judgement } from '@opdiff/core/suites/gatekeeper';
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

/** Prints and writes the judgement that `judge` reaches, and sets the exit status. */
export async function publishJudgement(flags: GatingFlags, judge: () => Promise<Judgement>): Promise<void> {
  const { tellGitHub, withPlainLog } = await import('@opdiff/core/commands/github');
  const out = textStream(flags);
  const { report, exitStatus } = await withPlainLog(out, async () => {
    const judgement = await judge();
    await publishReport(judgement.report, flags);
    if (judgement.message !== undefined) out.write(`${visible(judgement.message)}\n`);
    return judgement;
  });
  await tellGitHub(out, report);
  process.exitCode = exitStatus;
}
