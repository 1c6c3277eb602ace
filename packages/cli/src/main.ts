#!/usr/bin/env node
import { UsageError, visible } from '@opdiff/core/front';
import { CommanderError } from 'commander';
import { interruptStatus } from './interrupt.ts';
import { createProgram } from './program.ts';

const BAD_USAGE = 2;
/** `EX_SOFTWARE`: a fault of opdiff's own must not look like a verdict. */
const INTERNAL_ERROR = 70;

function statusOf(error: unknown): number {
  // Commander has printed its own message.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : BAD_USAGE;
  if (error instanceof UsageError) {
    console.error(`error: ${visible(error.message)}`);
    return BAD_USAGE;
  }
  console.error('opdiff failed. This is a bug in opdiff; please report it.\n', error);
  return INTERNAL_ERROR;
}

function flushed(stream: NodeJS.WriteStream): Promise<unknown> {
  return new Promise((resolve) => stream.write('', resolve));
}

async function main(): Promise<void> {
  const streams = [process.stdout, process.stderr];
  // A reader that leaves, as `head` does, changes neither the report files nor the exit status.
  for (const stream of streams) stream.on('error', () => {});
  try {
    await createProgram().parseAsync();
  } catch (error) {
    process.exitCode = statusOf(error);
  }
  await Promise.all(streams.map(flushed));
  // Also ends backends that were started and never used.
  process.exit(interruptStatus() ?? process.exitCode);
}

main();
