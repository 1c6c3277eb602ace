import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build } from 'esbuild';
import { afterAll } from 'vitest';
import { ROOT } from './cli.ts';

/**
 * Everything that these modules export, from one bundle of their source. vitest turns each imported name into a getter,
 * which doubles the time of tests that are all arithmetic; it leaves files in node_modules as they are.
 */
export async function importBundled(...modules: string[]) {
  const cache = join(ROOT, 'node_modules/.cache');
  mkdirSync(cache, { recursive: true });
  const folder = mkdtempSync(join(cache, 'opdiff-'));
  afterAll(() => rmSync(folder, { recursive: true }));
  const outfile = join(folder, 'bundle.mjs');
  const contents = modules.map((name) => `export * from '${name}';`).join('\n');
  await build({ stdin: { contents, resolveDir: ROOT }, bundle: true, format: 'esm', platform: 'node', outfile });
  return import(pathToFileURL(outfile).href);
}
