import { visible } from '@opdiff/core/front';
import type { GateOptions, Judgement } from '@opdiff/core/gatekeeper';
import type { ReportPaths } from '@opdiff/core/reporting';
import type { Command } from 'commander';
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

/** Prints and writes the judgement that `judge` reaches, and sets the exit status. */
export async function publishJudgement(flags: GatingFlags, judge: () => Promise<Judgement>): Promise<void> {
  const { tellGitHub, withPlainLog } = await import('@opdiff/core/github');
  const { report, exitStatus } = await withPlainLog(async () => {
    const judgement = await judge();
    await publishReport(judgement.report, flags);
    if (judgement.message !== undefined) console.log(visible(judgement.message));
    return judgement;
  });
  await tellGitHub(report);
  process.exitCode = exitStatus;
}
