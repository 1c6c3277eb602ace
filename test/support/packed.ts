import { cpSync, existsSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { ROOT, tempFolder } from './cli.ts';

/** A folder to run `npm pack` in. It has no scripts: npm 10 always runs `prepare`, which would rebuild dist/ in use. */
export function packageCopy(more: Readonly<Record<string, string>> = {}): string {
  const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  const copy = tempFolder({ ...more, 'package.json': JSON.stringify({ ...manifest, scripts: {} }) });
  const filter = (path: string) => basename(path) !== 'node_modules';
  for (const name of ['README.md', 'LICENSE', ...manifest.files].filter((file) => existsSync(join(ROOT, file)))) {
    cpSync(join(ROOT, name), join(copy, name), { recursive: true, filter });
  }
  return copy;
}
