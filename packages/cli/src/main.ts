#!/usr/bin/env node
import { BackendAbsent, UsageError, visible } from '@opdiff/core/commands/front';
import { CommanderError } from 'commander';
import { interruptStatus } from './interrupt.ts';
import { createProgram } from './program.ts';
import { flushed, stdoutProblem, watchStdout } from './stdout.ts';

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
  try {
    await createProgram().parseAsync();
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
