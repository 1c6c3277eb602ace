import type { Command } from 'commander';
import { addGatingOptions, addReportOptions } from '../options.ts';

export function register(program: Command): void {
  const command = program
    .command('report')
    .description('merge JSON reports, convert them to other formats, and gate on the result')
    .argument('<json...>', 'reports written with --json: one, or every shard of a run');
  addReportOptions(addGatingOptions(command)).action(async (files, flags) =>
    (await import('../gating.ts')).gateReports(files, flags),
  );
}
