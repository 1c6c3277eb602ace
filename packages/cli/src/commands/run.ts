import { availableParallelism } from 'node:os';
import { type Report, removeDrafts, UsageError } from '@opdiff/core/commands/front';
import { BUILT_IN_BACKENDS } from '@opdiff/core/launch/backends';
import type { OpOptions } from '@opdiff/core/suites/ops';
import type { Command } from 'commander';
import { addSanitizeOptions, addSuiteOptions, type SuiteFlags } from '../options.ts';
import { byteCount, repeatable, seconds, wholeNumber } from '../parsers.ts';
import { runSuiteCommand } from '../suite-command.ts';

const MAX_TOKENS = 2 ** 20;

interface RunFlags extends SuiteFlags, Pick<OpOptions, 'kernel' | 'against' | 'deterministic' | 'maxBytes'> {
  readonly from?: string;
  readonly wType?: string;
  readonly promptLength?: number;
  readonly case?: readonly string[];
  readonly cases?: number;
  readonly fuzz?: number;
  readonly jobs?: number | true;
  readonly watch?: boolean;
}

function runOnce(ops: readonly string[], flags: RunFlags): Promise<Report> {
  const { backend = BUILT_IN_BACKENDS, against, deterministic, saveFailures, maxBytes } = flags;
  const sources = against === undefined ? backend : [...backend.filter((source) => source !== against), against];
  const selection = { ops, kernel: flags.kernel, cases: flags.case, randomCases: flags.cases, fuzzSeconds: flags.fuzz };
  const model = { from: flags.from, weightFormat: flags.wType, promptLength: flags.promptLength };
  const jobs = flags.jobs === true ? availableParallelism() : (flags.jobs ?? 1);
  return runSuiteCommand({ ...flags, backend: sources, models: [flags.from] }, async (backends) => {
    const known = await backends.knownOps();
    const options = { ...selection, ...model, ...known, against, deterministic, saveFailures, maxBytes };
    if (jobs > 1 && saveFailures !== undefined) process.once('exit', () => removeDrafts(saveFailures));
    if (jobs > 1) return (await import('@opdiff/core/suites/jobs')).parallelOpSuite(options, jobs, backends.options);
    return (await import('@opdiff/core/suites/ops')).opSuite(options);
  });
}

async function run(ops: readonly string[], flags: RunFlags): Promise<void> {
  if (flags.from === undefined && (flags.wType ?? flags.promptLength) !== undefined) {
    const stray = flags.wType === undefined ? 'prompt-length' : 'w-type';
    throw new UsageError(`--${stray} is for a model: add --from with a checkpoint or a preset`);
  }
  if (flags.watch) await (await import('../watch.ts')).watch(flags, (changed) => runOnce(ops, changed));
  else await runOnce(ops, flags);
}

export function register(program: Command): void {
  const command = program
    .command('run')
    .description('check kernels, op by op, against the reference')
    .argument('[op...]', 'the ops to check (default: all)')
    .option('--kernel <name>', 'run only the kernel of this name')
    .option('--watch', 'run again when a module or a file that it read changes, failing cases first')
    .option('--case <id>', 'run this case, such as matvec:rows=3,cols=65; repeatable, in order', repeatable)
    .option('--cases <n>', 'the number of random cases for each op and kernel', wholeNumber(0, 10_000_000))
    .option('--from <model>', 'run the calls that a checkpoint or a preset makes, and list those not covered')
    .option('--w-type <format>', "with --from, the format of a preset's matrices, such as q4_k_m (default: f32)")
    .option('--prompt-length <n>', 'with --from, the tokens of the prefill (default: 35)', wholeNumber(1, MAX_TOKENS))
    .option('--against <backend>', 'compare the other backends with this one directly')
    .option('--fuzz <seconds>', 'keep drawing new cases for this long', seconds)
    .option('--deterministic', 'fail a kernel that gives different bits when a case is repeated')
    .option('--jobs [n]', 'check this many ops at once; with no number, one for each core', wholeNumber(1, 256))
    .option('--save-failures <folder>', 'write each smallest failing case there, as safetensors')
    .option('--max-bytes <size>', 'the limit on the operands of one case, such as 32G', byteCount);
  addSuiteOptions(addSanitizeOptions(command)).action(run);
}
