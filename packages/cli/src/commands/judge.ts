import { exitStatus } from '@opdiff/core/commands/front';
import type { ReportPaths } from '@opdiff/core/commands/reporting';
import { type Command, InvalidArgumentError } from 'commander';
import { addArithmeticOptions, type Pairs } from '../declaration-flags.ts';
import { catchInterrupts } from '../interrupt.ts';
import { addReportOptions } from '../options.ts';
import { repeatable } from '../parsers.ts';
import { publishReport } from '../suite-command.ts';
import { clearStatus, showStatus } from '../terminal.ts';

interface JudgeFlags extends ReportPaths {
  readonly kernel?: string;
  readonly case?: readonly string[];
  readonly opModule?: readonly string[];
  readonly backend?: string;
  readonly name?: string;
  readonly precision?: Pairs;
  readonly gpu?: boolean;
}

function someText(text: string): string {
  if (text.trim() === '') throw new InvalidArgumentError('Give a name.');
  return text;
}

async function judge(folder: string, outputs: string, ops: readonly string[], flags: JudgeFlags): Promise<void> {
  const { kernel, backend, opModule, name, gpu } = flags;
  const signal = catchInterrupts();
  const [{ judgeOutputs }, { precisionOf }, { checkFiles }] = await Promise.all([
    import('@opdiff/core/export/judge'),
    import('@opdiff/core/export/declared'),
    import('@opdiff/core/commands/reporting'),
  ]);
  const precision = precisionOf(flags.precision);
  await checkFiles({ ...flags, backend: backend === undefined ? [] : [backend] });
  const choice = { ops, kernel, cases: flags.case, opModules: opModule, backend };
  const options = { ...choice, folder, outputs, name, precision, gpu, signal, progress: showStatus };
  const report = await judgeOutputs(options).finally(clearStatus);
  await publishReport(report, flags);
  process.exitCode = exitStatus(report);
}

export function register(program: Command): void {
  const command = program
    .command('judge')
    .description('judge the outputs that another machine wrote for an export')
    .argument('<dir>', 'the folder that opdiff export wrote')
    .argument('<outputs>', "the folder of the other machine's outputs")
    .argument('[op...]', 'the ops to judge (default: all of the export)')
    .option('--kernel <name>', 'judge only the kernel of this name')
    .option('--case <id>', 'judge only this case; repeatable', repeatable)
    .option('--op-module <path>', 'a module that exports op specs of your own; repeatable', repeatable)
    .option('--backend <backend>', 'the module or exec:COMMAND that brings op specs of your own')
    .option('--name <name>', "the machine's name in the report", someText);
  addReportOptions(addArithmeticOptions(command)).action(judge);
}
