import { fstatSync, writeFileSync } from 'node:fs';
import { fileProblem, isStdout } from '@opdiff/core/commands/front';
import type { CommandFiles } from '@opdiff/core/commands/reporting';

/** A reader that leaves, as `head` does, has had all that it wanted. */
const READER_LEFT = ['EPIPE', 'ECONNRESET'];

let problem: string | undefined;

/** Node's own stream for a file drops the rest of a write that a full disk cuts short, with no error. */
function writeWhole(chunk: Uint8Array, _encoding: string, done: (error?: Error) => void): void {
  try {
    writeFileSync(process.stdout.fd, chunk);
  } catch (error) {
    done(error as Error);
    return;
  }
  done();
}

/** From now on a failed write to stdout or stderr does not stop the command, so its files are still written. */
export function watchStdout(): void {
  if (fstatSync(process.stdout.fd).isFile()) process.stdout._write = writeWhole;
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (!READER_LEFT.includes(error.code ?? '')) problem ??= fileProblem(error);
  });
  process.stderr.on('error', () => {});
}

/** Where the command's text goes: stdout, unless a flag sends a file there. */
export function textStream({ json, junit, markdown, html, dump }: CommandFiles): NodeJS.WriteStream {
  const isTaken = [json, junit, markdown, html, dump].some((path) => path !== undefined && isStdout(path));
  return isTaken ? process.stderr : process.stdout;
}

export function flushed(stream: NodeJS.WriteStream): Promise<unknown> {
  return new Promise((resolve) => stream.write('', resolve));
}

/** Why stdout did not get all that was printed. */
export async function stdoutProblem(): Promise<string | undefined> {
  await flushed(process.stdout);
  return problem;
}
