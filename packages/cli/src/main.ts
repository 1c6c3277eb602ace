#!/usr/bin/env node
import { BackendAbsent, UsageError, visible } from '@opdiff/core/commands/front';
import { Command, CommanderError } from 'commander';
import manifest from '../../../package.json' with { type: 'json' };
import * as bench from './commands/bench.ts';
import * as contracts from './commands/contracts.ts';
import * as doctor from './commands/doctor.ts';
import * as exporting from './commands/export.ts';
import * as gate from './commands/gate.ts';
import * as init from './commands/init.ts';
import * as judge from './commands/judge.ts';
import * as list from './commands/list.ts';
import * as model from './commands/model.ts';
import * as mutants from './commands/mutants.ts';
import * as report from './commands/report.ts';
import * as run from './commands/run.ts';
import { interruptStatus } from './interrupt.ts';
import { flushed, stdoutProblem, watchStdout } from './stdout.ts';

/** Each imports its heavy code inside its action, so that no command pays for another. */
const COMMANDS = [run, model, contracts, gate, report, exporting, judge, list, doctor, init, mutants, bench];

const EXIT_STATUSES = `
Exit status:
  0  all passed
  1  a case failed, crashed or hung
  2  bad usage, a bad input file, or output that could not be written
  3  something went unchecked: a backend is broken, or required and absent, or a kernel got no verdict`;

const BAD_USAGE = 2;
const UNCHECKED = 3;
/** `EX_SOFTWARE`: a fault of opdiff's own must not look like a verdict. */
const INTERNAL_ERROR = 70;

function statusOf(error: unknown): number {
  // Commander has printed its own message.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : BAD_USAGE;
  if (error instanceof UsageError || error instanceof BackendAbsent) {
    console.error(`error: ${visible(error.message)}`);
    return error instanceof UsageError ? BAD_USAGE : UNCHECKED;
  }
  console.error('opdiff failed. This is a bug in opdiff; please report it.\n', error);
  return INTERNAL_ERROR;
}

async function main(): Promise<void> {
  watchStdout();
  const program = new Command('opdiff')
    .description(manifest.description)
    .version(manifest.version)
    .addHelpText('after', EXIT_STATUSES)
    .exitOverride();
  for (const command of COMMANDS) command.register(program);
  try {
    await program.parseAsync();
  } catch (error) {
    process.exitCode = statusOf(error);
  }
  const problem = await stdoutProblem();
  if (problem !== undefined) {
    console.error(`error: cannot write to stdout: ${problem}`);
    process.exitCode ||= BAD_USAGE;
  }
  await flushed(process.stderr);
  // Also ends backends that were started and never used.
  process.exit(interruptStatus() ?? process.exitCode);
}

main();
