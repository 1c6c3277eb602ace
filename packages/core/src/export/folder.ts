// Writes an export's folder: all of it or nothing, and over nothing but an earlier export.
import { existsSync, mkdtempSync, readdirSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { UsageError } from '@opdiff/harness/errors';
import { allOrNothing } from '@opdiff/harness/node/all-or-nothing';
import { explained, makeFolder, writeTogether } from '@opdiff/harness/node/output';
import { CASE_FILE, sha256Of } from './case-file.ts';
import { MANIFEST, type Manifest, manifestText, readManifest } from './manifest.ts';

const WHAT = 'the cases';

/** A case file is known by the hash in its name, so an output or an edited copy under that name is never taken for one. */
async function isOurs(folder: string, name: string): Promise<boolean> {
  if (name === MANIFEST) return Boolean(await readManifest(folder));
  return (await sha256Of(join(folder, name))).startsWith(String(CASE_FILE.exec(name)?.[1]));
}

/** What an export replaces there, the manifest first. Throws a `UsageError` if opdiff did not write one of those files. */
export function earlierExport(folder: string): Promise<string[]> {
  return explained(WHAT, folder, async () => {
    if (folder === '') throw new UsageError('the path is empty');
    if (!existsSync(folder)) return [];
    if (!statSync(folder).isDirectory()) throw new UsageError('it is a file; name a folder');
    const present = readdirSync(folder);
    const names = [...present.filter((name) => name === MANIFEST), ...present.filter((name) => CASE_FILE.test(name))];
    for (const name of names) {
      if (await isOurs(folder, name).catch(() => false)) continue;
      throw new UsageError(
        `it has a ${name} that this opdiff did not write, or that was edited since. Name another folder, or delete the file`,
      );
    }
    return names;
  });
}

/** The manifest goes first and comes last, so a folder that has one is whole. */
function replaceExport(folder: string, draft: string, earlier: readonly string[], manifest: Manifest): void {
  writeFileSync(join(draft, MANIFEST), manifestText(manifest));
  for (const name of earlier) rmSync(join(folder, name), { force: true });
  for (const name of [...manifest.cases.map(({ file }) => file), MANIFEST])
    renameSync(join(draft, name), join(folder, name));
}

/** `writeCases` fills a draft folder, whose files then take the place of the `earlier` ones. */
export function writeFolder(
  folder: string,
  earlier: readonly string[],
  writeCases: (draft: string) => Promise<Manifest>,
): Promise<void> {
  const write = async (): Promise<void> => {
    makeFolder(folder);
    const draft = mkdtempSync(join(folder, '.opdiff-draft-'));
    const removeDraft = (): void => rmSync(draft, { recursive: true, force: true });
    await allOrNothing(async () => replaceExport(folder, draft, earlier, await writeCases(draft)), removeDraft);
    removeDraft();
  };
  return explained(WHAT, folder, () => writeTogether(folder, [], write));
}
