import { existsSync, statSync } from 'node:fs';
import { resolve, sep } from 'node:path';
import { UsageError } from '@opdiff/harness/errors';
import { checkWritable, explained, isSameFile, realPath, targetOf } from '@opdiff/harness/node/output';

/** A file that a flag asks for. */
export interface OutputFile {
  readonly flag: string;
  readonly path: string;
  /** As messages name it: `the --json report`. */
  readonly what: string;
  /** Whether opdiff wrote this file in the same format. A rejection means no. */
  isOurs(file: string): Promise<boolean>;
}

/** A path that no output may take, whether or not it exists yet. */
export interface Reserved {
  readonly path: string;
  /** The flag that writes there. An input has none. */
  readonly flag?: string;
}

/** Whether `path` is that file under any name, or needs it to be a folder. */
function collides(target: string, path: string): boolean {
  if (existsSync(target) && existsSync(path)) return isSameFile(target, path);
  try {
    return (realPath(path) + sep).startsWith(target + sep);
  } catch {
    return false;
  }
}

function collision({ flag, path }: OutputFile, other: Reserved): UsageError {
  const alias = resolve(other.path) === resolve(path) ? '' : ` (as ${other.path})`;
  return new UsageError(
    other.flag === undefined
      ? `${path} is an input of this command${alias}, and --${flag} would replace it. Name another file`
      : `--${flag} and --${other.flag} both name ${path}${alias}: give each its own file`,
  );
}

/** Throws a `UsageError` unless the file is missing, empty, or an earlier output of the same kind. */
export async function checkReplaceable({ flag, path, isOurs }: Omit<OutputFile, 'what'>, file = path): Promise<void> {
  if (!existsSync(file) || statSync(file).size === 0 || (await isOurs(file).catch(() => false))) return;
  throw new UsageError(
    `--${flag} would replace ${path}, which opdiff did not write in this format, or which was edited since. Name another path, or delete the file`,
  );
}

/** Call it before a run: throws a `UsageError` for an output that must not or could not be written after it. */
export async function checkOutputs(outputs: readonly OutputFile[], reserved: readonly Reserved[] = []): Promise<void> {
  for (const output of outputs) {
    const target = await explained(output.what, output.path, () => targetOf(output.path));
    if (target === undefined) continue;
    const other = [...outputs, ...reserved].find((each) => each !== output && collides(target, each.path));
    if (other !== undefined) throw collision(output, other);
    await checkReplaceable(output, target);
  }
  for (const { what, path } of outputs) await checkWritable(what, path);
}
