import { BackendAbsent, UsageError } from '@opdiff/harness/errors';
import { bundleModule } from './bundle.ts';
import { explainError } from './explain.ts';

/** The exports of a user's TypeScript or JavaScript module. Stack traces name the user's own files and lines. */
export async function importModule(path: string): Promise<Record<string, unknown>> {
  const code = `${await bundleModule(path, 'node')}\n//# sourceURL=opdiff-bundle:${encodeURIComponent(path)}\n`;
  process.setSourceMapsEnabled(true);
  try {
    return await import(/* @vite-ignore */ `data:text/javascript;base64,${Buffer.from(code).toString('base64')}`);
  } catch (error) {
    if (error instanceof BackendAbsent) throw error;
    throw new UsageError(`${path} threw while it was imported: ${explainError(error)}`);
  }
}
