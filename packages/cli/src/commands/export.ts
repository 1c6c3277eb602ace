import { UsageError, visible } from '@opdiff/core/commands/front';
import type { Command } from 'commander';
import { BackendSet } from '../backend-set.ts';
import { addCaseOptions, type CaseFlags, caseOptionsOf } from '../case-flags.ts';
import { addArithmeticOptions, type Lists, lists, type Pairs } from '../declaration-flags.ts';
import { catchInterrupts, interruptible } from '../interrupt.ts';
import { addPlanOptions, type SuiteFlags } from '../options.ts';
import { byteCount, milliseconds, repeatable, seedOf } from '../parsers.ts';
import { showStatus } from '../terminal.ts';

const DECLARATIONS = ['accepts', 'params', 'precision', 'gpu'] as const;

interface ExportFlags extends SuiteFlags, CaseFlags {
  readonly accepts?: Lists;
  readonly params?: Lists;
  readonly precision?: Pairs;
  readonly gpu?: boolean;
  readonly maxSize?: number;
}

function checkBackendFlags(flags: ExportFlags): void {
  const { backend = [] } = flags;
  if (backend.length > 1) throw new UsageError('an export is for one backend: give each --backend a folder of its own');
  const rival = DECLARATIONS.find((name) => flags[name] !== undefined);
  if (backend.length === 0 || rival === undefined) return;
  throw new UsageError(`--backend makes its own declarations, so it cannot be used with --${rival}: leave one out`);
}

async function exportTo(folder: string, ops: readonly string[], flags: ExportFlags): Promise<void> {
  checkBackendFlags(flags);
  const chosen = caseOptionsOf(ops, flags);
  const { backend = [], opModule, accepts, params, gpu, level, shard, maxSize } = flags;
  const signal = catchInterrupts();
  const [{ exportCases }, { precisionOf }] = await Promise.all([
    import('@opdiff/core/export/export'),
    import('@opdiff/core/export/declared'),
  ]);
  const set = new BackendSet({ ...flags, backend, sanitize: false });
  const lines = await exportCases({
    folder,
    ops: { ...chosen, ...(await set.knownOps()) },
    backend: set.backends.map(interruptible)[0],
    declared: { accepts, params, precision: precisionOf(flags.precision), gpu },
    opFlags: { backend, 'op-module': opModule },
    seed: seedOf(flags.seed),
    level,
    shard,
    maxSize,
    signal,
    progress: showStatus,
  }).finally(() => set.finish());
  for (const line of lines) process.stdout.write(`${visible(line)}\n`);
}

export function register(program: Command): void {
  const command = program
    .command('export')
    .description("write a run's cases as safetensors, for a machine without Node; no kernel runs")
    .argument('<dir>', 'the folder to write')
    .argument('[op...]', 'the ops to export (default: all)')
    .option('--backend <backend>', 'plan the cases by what this module or exec:COMMAND declares', repeatable)
    .option('--op-module <path>', 'a module that exports op specs of your own; repeatable', repeatable)
    .option(
      '--accepts <name=values>',
      'a convention that the kernel takes, such as act_type=f32,f16; repeatable',
      lists,
    )
    .option('--params <name=values>', 'the only values that it takes, such as head_dim=64,128; repeatable', lists);
  addPlanOptions(addCaseOptions(addArithmeticOptions(command)))
    .option('--max-size <size>', 'the limit on the whole folder (default: 2G)', byteCount)
    .option('--startup-timeout <ms>', 'the time that a backend has to start (default: 30000)', milliseconds)
    .action(exportTo);
}
