import { constants, type Stats } from 'node:fs';
import { access, mkdir, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { UsageError } from '@opdiff/harness/errors';
import { fileProblem } from '@opdiff/harness/file-text';

async function explained(
  what: string,
  path: string,
  work: (existing: Stats | undefined) => Promise<void>,
): Promise<void> {
  try {
    if (path === '') throw new Error('the path is empty');
    const existing = await stat(path).catch(() => undefined);
    if (existing?.isDirectory() || path.endsWith('/')) throw new Error('it is a folder; name a file');
    await work(existing);
  } catch (error) {
    throw new UsageError(`cannot write ${what} to ${path}: ${fileProblem(error)}`);
  }
}

/** Gives `use` a new file beside the target, which a symbolic link leads to, and removes it if it is still there. */
async function withDraft(path: string, use: (draft: string, target: string) => Promise<void>): Promise<void> {
  const target = await realpath(path).catch(() => path);
  await makeFolder(dirname(target));
  const draft = `${target}.${process.pid}.tmp`;
  try {
    await use(draft, target);
  } finally {
    await rm(draft, { force: true });
  }
}

/** Node's recursive `mkdir` never returns where a parent exists and refuses children with ENOENT, as a deleted folder does. */
export async function makeFolder(folder: string): Promise<void> {
  if (await stat(folder).catch(() => undefined)) return;
  if (dirname(folder) !== folder) await makeFolder(dirname(folder));
  await mkdir(folder).catch((error) => {
    if (error.code !== 'EEXIST') throw error;
  });
}

/** Throws what `writeAtomically` would, and leaves the file as it is. */
export function checkWritable(what: string, path: string): Promise<void> {
  return explained(what, path, async (existing) => {
    if (existing !== undefined) await access(path, constants.W_OK);
    if (existing === undefined || existing.isFile()) await withDraft(path, (draft) => writeFile(draft, ''));
  });
}

/** A reader sees the old file or the new one, never a part. Pipes and devices are simply written to. */
export function writeAtomically(what: string, path: string, text: string): Promise<void> {
  return explained(what, path, async (existing) => {
    if (existing !== undefined && !existing.isFile()) return writeFile(path, text);
    await withDraft(path, async (draft, target) => {
      await writeFile(draft, text, { mode: existing?.mode });
      await rename(draft, target);
    });
  });
}
