import { availableParallelism } from 'node:os';
import { type Report, removeDrafts } from '@opdiff/core/commands/front';
import { BUILT_IN_BACKENDS } from '@opdiff/core/launch/backends';
import type { OpOptions } from '@opdiff/core/suites/ops';
import type { Command } from 'commander';
import { addCaseOptions, type CaseFlags, caseOptionsOf } from '../case-flags.ts';
import { addSanitizeOptions, addSuiteOptions, type SuiteFlags } from '../options.ts';
import { seconds, wholeNumber } from '../parsers.ts';
import { runSuiteCommand } from '../suite-command.ts';

interface RunFlags extends SuiteFlags, CaseFlags, Pick<OpOptions, 'against' | 'deterministic'> {
  readonly fuzz?: number;
  readonly jobs?: number | true;
  readonly watch?: boolean;
}

function runOnce(ops: readonly string[], flags: RunFlags): Promise<Report> {
  const { backend = BUILT_IN_BACKENDS, against, deterministic, saveFailures } = flags;
  const sources = against === undefined ? backend : [...backend.filter((source) => source !== against), against];
  const selection = { ...caseOptionsOf(ops, flags), fuzzSeconds: flags.fuzz };
  const jobs = flags.jobs === true ? availableParallelism() : (flags.jobs ?? 1);
  return runSuiteCommand({ ...flags, backend: sources, models: [flags.from] }, async (backends) => {
    const known = await backends.knownOps();
    const options = { ...selection, ...known, against, deterministic, saveFailures };
    if (jobs > 1 && saveFailures !== undefined) process.once('exit', () => removeDrafts(saveFailures));
    if (jobs > 1) return (await import('@opdiff/core/suites/jobs')).parallelOpSuite(options, jobs, backends.options);
    return (await import('@opdiff/core/suites/ops')).opSuite(options);
  });
}

async function run(ops: readonly string[], flags: RunFlags): Promise<void> {
  // A watch must not start on flags that no change can mend.
  caseOptionsOf(ops, flags);
  if (flags.watch) await (await import('../watch.ts')).watch(flags, (changed) => runOnce(ops, changed));
  else await runOnce(ops, flags);
}

export function register(program: Command): void {
  const command = program
    .command('run')
    .description('check kernels, op by op, against the reference')
    .argument('[op...]', 'the ops to check (default: all)');
  addCaseOptions(command)
    .option('--watch', 'run again when a module or a file that it read changes, failing cases first')
    .option('--against <backend>', 'compare the other backends with this one directly')
    .option('--fuzz <seconds>', 'keep drawing new cases for this long', seconds)
    .option('--deterministic', 'fail a kernel that gives different bits when a case is repeated')
    .option('--jobs [n]', 'check this many ops at once; with no number, one for each core', wholeNumber(1, 256))
    .option('--save-failures <folder>', 'write each smallest failing case there, as safetensors');
  addSuiteOptions(addSanitizeOptions(command)).action(run);
}
