// biome-ignore-all lint/correctness/noNodejsModules: it belongs with the file writer, and no page imports it
import fs from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { allOrNothing } from './all-or-nothing.ts';
import { explained, realPath } from './output.ts';

/** Far longer than a rewrite takes: a lock of this age was left by a process that was killed. */
const STALE_MS = 60_000;
const RETRY_MS = 25;

function tryLock(lock: string): boolean {
  const madeAt = fs.statSync(lock, { throwIfNoEntry: false })?.mtimeMs ?? Date.now();
  try {
    if (Math.abs(Date.now() - madeAt) > STALE_MS) fs.rmdirSync(lock);
    fs.mkdirSync(lock);
    return true;
  } catch (error) {
    // Another process was quicker at either step.
    if (['EEXIST', 'ENOENT'].includes(Object(error).code) && fs.existsSync(dirname(lock))) return false;
    throw error;
  }
}

/** Lets one process at a time read and rewrite a file. proper-lockfile would bring signal-exit: see `allOrNothing`. */
export async function withLock<T>(what: string, path: string, rewrite: () => Promise<T>): Promise<T> {
  const lock = `${realPath(path)}.opdiff-lock`;
  while (!(await explained(what, path, () => tryLock(lock)))) await sleep(RETRY_MS);
  const unlock = (): void => fs.rmSync(lock, { recursive: true, force: true });
  const rewriting = rewrite();
  await allOrNothing(() => rewriting.then(unlock), unlock);
  return rewriting;
}
