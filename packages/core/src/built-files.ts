import { fileURLToPath } from 'node:url';

/** All chunks of the build lie in one folder. Unit tests run this file from its source. */
const DIST = new URL(import.meta.url.endsWith('.ts') ? '../../../dist/' : './', import.meta.url);

/** The path of a file of the build, such as `worker.js`. */
export function builtFile(name: string): string {
  return fileURLToPath(new URL(name, DIST));
}
