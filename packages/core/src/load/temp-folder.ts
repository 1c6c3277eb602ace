import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { messageOf, UsageError } from '@opdiff/harness/errors';

export function cannotWriteTemp(error: unknown): UsageError {
  return new UsageError(`cannot write to ${tmpdir()}: ${messageOf(error)}. Name another folder in TMPDIR`);
}

/** A new folder, which is removed when `use` has ended or the process exits. */
export async function withTempFolder<T>(use: (folder: string) => Promise<T>): Promise<T> {
  let folder: string;
  try {
    folder = mkdtempSync(join(tmpdir(), 'opdiff-'));
  } catch (error) {
    throw cannotWriteTemp(error);
  }
  const remove = (): void => rmSync(folder, { recursive: true, force: true });
  process.once('exit', remove);
  try {
    return await use(folder);
  } finally {
    process.off('exit', remove);
    remove();
  }
}
