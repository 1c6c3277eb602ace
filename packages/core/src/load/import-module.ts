import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { saysMachineLacks, UsageError } from '@opdiff/harness/errors';
import type { Fields } from '@opdiff/harness/validate';
import { bundleModule } from './bundle.ts';
import { explainError } from './explain.ts';
import { logFileUse } from './read-log.ts';
import { cannotWriteTemp, withTempFolder } from './temp-folder.ts';

/** The exports of a user's TypeScript or JavaScript module. Stack traces name the user's own files and lines. */
export async function importModule(path: string, beforeImport?: (code: string) => void): Promise<Fields> {
  const code = await bundleModule(path, 'node');
  beforeImport?.(code);
  logFileUse();
  // Node applies source maps only to modules that it reads from a file.
  process.setSourceMapsEnabled(true);
  return withTempFolder(async (folder) => {
    const file = join(folder, 'bundle.mjs');
    await writeFile(file, code).catch((error) => Promise.reject(cannotWriteTemp(error)));
    return import(/* @vite-ignore */ pathToFileURL(file).href).catch((error) => {
      if (saysMachineLacks(error)) throw error;
      throw new UsageError(`${path} threw while it was imported: ${explainError(error).replaceAll(file, path)}`);
    });
  });
}
