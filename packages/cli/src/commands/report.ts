import type { GateOutcome } from '@opdiff/core/suites/gatekeeper';
import type { Command } from 'commander';
import { addGatingOptions, type GatingFlags, projectInputs, publishGate } from '../gating.ts';
import { addReportOptions } from '../options.ts';

async function judge(files: readonly string[], flags: GatingFlags): Promise<GateOutcome> {
  const [{ loadProject }, { Gatekeeper, readAndMerge }, { checkFiles }] = await Promise.all([
    import('@opdiff/core/load/project'),
    import('@opdiff/core/suites/gatekeeper'),
    import('@opdiff/core/commands/reporting'),
  ]);
  const project = await loadProject(flags);
  const gatekeeper = await Gatekeeper.open(project, flags);
  await checkFiles({ ...flags, inputs: [...files, ...projectInputs(project, flags)] });
  return gatekeeper.judge(await readAndMerge(files));
}

export function register(program: Command): void {
  const command = program
    .command('report')
    .description('merge JSON reports, convert them to other formats, and gate on the result')
    .argument('<json...>', 'reports written with --json: one, or every shard of a run');
  addReportOptions(addGatingOptions(command)).action((files: string[], flags: GatingFlags) =>
    publishGate(flags, () => judge(files, flags)),
  );
}
