import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { messageOf, saysMachineLacks, UsageError } from '@opdiff/harness/errors';
import { bundleModule } from './bundle.ts';
import { explainError } from './explain.ts';

/** Node applies source maps only to modules that it reads from a file. */
function writeTemporary(code: string): { file: string; remove(): void } {
  let folder: string | undefined;
  const remove = (): void => {
    if (folder !== undefined) rmSync(folder, { recursive: true, force: true });
  };
  try {
    folder = mkdtempSync(join(tmpdir(), 'opdiff-'));
    const file = join(folder, 'bundle.mjs');
    writeFileSync(file, code);
    return { file, remove };
  } catch (error) {
    remove();
    throw new UsageError(`cannot write to ${tmpdir()}: ${messageOf(error)}. Name another folder in TMPDIR`);
  }
}

/** The exports of a user's TypeScript or JavaScript module. Stack traces name the user's own files and lines. */
export async function importModule(
  path: string,
  beforeImport?: (code: string) => void,
): Promise<Record<string, unknown>> {
  const code = await bundleModule(path, 'node');
  beforeImport?.(code);
  const { file, remove } = writeTemporary(code);
  process.setSourceMapsEnabled(true);
  process.once('exit', remove);
  try {
    return await import(/* @vite-ignore */ pathToFileURL(file).href);
  } catch (error) {
    if (saysMachineLacks(error)) throw error;
    throw new UsageError(`${path} threw while it was imported: ${explainError(error).replaceAll(file, path)}`);
  } finally {
    process.off('exit', remove);
    remove();
  }
}
