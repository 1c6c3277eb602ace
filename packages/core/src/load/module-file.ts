import { readdirSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { UsageError } from '@opdiff/harness/errors';
import { nearestName } from '@opdiff/harness/suggest';

const MODULE_EXTENSIONS = ['.ts', '.mts', '.js', '.mjs', '.cts', '.cjs'];

export function hasModuleExtension(path: string): boolean {
  return MODULE_EXTENSIONS.some((extension) => path.endsWith(extension));
}

function nearestModule(path: string): string | undefined {
  try {
    const nearest = nearestName(basename(path), readdirSync(dirname(path)).filter(hasModuleExtension));
    return nearest && join(dirname(path), nearest);
  } catch {
    return undefined;
  }
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Throws a `UsageError` unless the path is that of a module. */
export function requireFile(path: string): void {
  if (!isFile(path)) {
    const nearest = nearestModule(path);
    throw new UsageError(`cannot find the module ${path}: no such file.${nearest ? ` Did you mean ${nearest}?` : ''}`);
  }
  if (!hasModuleExtension(path)) {
    throw new UsageError(`${path} is not a module: its name must end in one of ${MODULE_EXTENSIONS.join(', ')}`);
  }
}
