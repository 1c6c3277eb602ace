// biome-ignore-all lint/correctness/noNodejsModules: reports and checkpoints share this writer, and no page imports it
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { UsageError } from '../errors.ts';
import { allOrNothing } from './all-or-nothing.ts';
import { fileProblem } from './file-problem.ts';

type Content = string | AsyncIterable<Uint8Array>;

const DRAFT_PREFIX = `.opdiff-draft-${process.pid}-`;

/** The absolute path with every symbolic link followed, also where the file is yet to be made. */
export function realPath(path: string): string {
  if (fs.existsSync(path) || dirname(path) === path) return fs.realpathSync.native(path);
  const file = join(realPath(dirname(path)), basename(path));
  // `stat` throws for a loop of links, and for a file where a folder should be.
  fs.statSync(file, { throwIfNoEntry: false });
  const isLink = fs.lstatSync(file, { throwIfNoEntry: false })?.isSymbolicLink();
  return isLink ? realPath(resolve(dirname(file), fs.readlinkSync(file))) : file;
}

/** The same for every name of a file that exists, hard links included. */
function fileId(file: string | number): string {
  const { dev, ino } =
    typeof file === 'number' ? fs.fstatSync(file, { bigint: true }) : fs.statSync(file, { bigint: true });
  return `${dev}:${ino}`;
}

export function isSameFile(a: string, b: string): boolean {
  return fs.existsSync(a) && fs.existsSync(b) && fileId(a) === fileId(b);
}

/** Whether the path leads to the file or pipe that stdout goes to. A terminal or /dev/null is no file to keep clean. */
export function isStdout(path: string): boolean {
  return fs.existsSync(path) && !fs.statSync(path).isCharacterDevice() && standardStream(path) === process.stdout;
}

function standardStream(path: string): NodeJS.WriteStream | undefined {
  if (fileId(path) === fileId(1)) return process.stdout;
  return fileId(path) === fileId(2) ? process.stderr : undefined;
}

/** The file that writing to `path` replaces or makes. There is none for a pipe, a device, stdout or stderr. */
export function targetOf(path: string): string | undefined {
  if (path === '') throw new UsageError('the path is empty');
  const existing = fs.existsSync(path) ? fs.statSync(path) : undefined;
  if (existing?.isDirectory() || path.endsWith('/')) throw new UsageError('it is a folder; name a file');
  return existing && (!existing.isFile() || standardStream(path)) ? undefined : realPath(path);
}

/** Outermost first. */
function missingFolders(folder: string): string[] {
  return fs.existsSync(folder) || dirname(folder) === folder ? [] : [...missingFolders(dirname(folder)), folder];
}

/** Node's recursive `mkdir` never returns where a parent exists and refuses children with ENOENT, as a deleted folder does. */
export function makeFolder(folder: string): void {
  for (const missing of missingFolders(folder)) {
    try {
      fs.mkdirSync(missing);
    } catch (error) {
      // Another shard or job may have made it since.
      if (!fs.existsSync(missing)) throw error;
    }
  }
}

/** Writes a new file beside the target, and hands it to `finish`. */
async function withDraft(target: string, content: Content, finish: (draft: string) => void): Promise<void> {
  makeFolder(dirname(target));
  const draft = join(dirname(target), DRAFT_PREFIX + randomUUID());
  const mode = fs.statSync(target, { throwIfNoEntry: false })?.mode;
  const write = async (): Promise<void> => {
    // No step that makes a file is asynchronous, so none can finish after the draft has been removed.
    fs.writeFileSync(draft, '', { flag: 'wx', mode });
    await writeFile(draft, content, { flag: 'r+' });
    finish(draft);
  };
  await allOrNothing(write, () => fs.rmSync(draft, { force: true }));
}

/** Opening stdout again by its name would truncate a log that it is redirected to, and fails for a socket. */
async function writeStream(path: string, content: Content): Promise<void> {
  const stream = standardStream(path);
  if (stream === undefined) return writeFile(path, content);
  for await (const piece of typeof content === 'string' ? [content] : content) {
    await new Promise<void>((done, fail) => stream.write(piece, (error) => (error ? fail(error) : done())));
  }
}

/** Runs `work`, and turns a refusal of the file system into a `UsageError` that names the file. */
export async function explained<T>(what: string, path: string, work: () => T | Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof UsageError || (error instanceof Error && 'syscall' in error))) throw error;
    throw new UsageError(`cannot write ${what} to ${path}: ${fileProblem(error)}`);
  }
}

/** Throws what `writeAtomically` would, and leaves the file as it is. Makes missing folders. */
export function checkWritable(what: string, path: string): Promise<void> {
  return explained(what, path, async () => {
    const target = targetOf(path);
    if (fs.existsSync(path) && !standardStream(path)) fs.accessSync(path, fs.constants.W_OK);
    // One byte, since a full disk still takes an empty file.
    if (target !== undefined) await withDraft(target, '\n', fs.unlinkSync);
  });
}

/** A reader sees the old file or the new one, never a part. Pipes and devices are simply written to. */
export function writeAtomically(what: string, path: string, content: Content): Promise<void> {
  return explained(what, path, () => {
    const target = targetOf(path);
    if (target === undefined) return writeStream(path, content);
    return withDraft(target, content, (draft) => fs.renameSync(draft, target));
  });
}

/** `write` makes these files, none of which exists yet. Unless it finishes, they go, with the folders made for them. */
export function writeTogether(folder: string, names: readonly string[], write: () => Promise<void>): Promise<void> {
  const folders = [resolve(folder), ...names.map((name) => dirname(resolve(folder, name)))];
  const newFolders = [...new Set(folders.flatMap(missingFolders))].reverse();
  return allOrNothing(write, () => {
    for (const file of names.map((name) => join(folder, name)).filter(fs.existsSync)) fs.unlinkSync(file);
    for (const made of newFolders) if (fs.existsSync(made) && fs.readdirSync(made).length === 0) fs.rmdirSync(made);
  });
}

/** For the drafts of this process's other threads, which are stopped with no chance to remove their own. */
export function removeDrafts(folder: string): void {
  for (const name of fs.existsSync(join(folder, '/')) ? fs.readdirSync(folder) : []) {
    if (name.startsWith(DRAFT_PREFIX)) fs.rmSync(join(folder, name), { force: true });
  }
}
