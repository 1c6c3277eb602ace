import { UsageError } from '@opdiff/harness/errors';

const PREFIX = 'exec:';

export function isExecSource(source: string): boolean {
  return source.startsWith(PREFIX);
}

/** The shell command in `exec:COMMAND`. */
export function commandOf(source: string): string {
  const command = source.slice(PREFIX.length).trim();
  if (command === '') throw new UsageError(`${PREFIX} needs a command, in quotes: 'exec:python my_backend.py'`);
  return command;
}
