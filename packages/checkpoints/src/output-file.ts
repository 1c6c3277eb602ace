import { existsSync } from 'node:fs';
import { mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { byteLength, elementCount } from '@opdiff/harness/dtype';
import { UsageError } from '@opdiff/harness/errors';
import { fileProblem } from '@opdiff/harness/file-text';
import { bytesOf } from '@opdiff/harness/tensor';
import type { LazyTensor } from './checkpoint.ts';

export function sizeOf({ dtype, shape }: LazyTensor): number {
  return byteLength(dtype, elementCount(shape));
}

/** A tensor's bytes, checked against what the header has already promised. */
export async function* piecesOf(tensor: LazyTensor): AsyncIterable<Uint8Array> {
  const loaded = await tensor.load();
  let written = 0;
  for await (const piece of 'data' in loaded ? [loaded] : loaded) {
    if (piece.dtype !== tensor.dtype) throw new Error(`${tensor.name} loaded as ${piece.dtype}, not ${tensor.dtype}`);
    written += piece.data.byteLength;
    yield bytesOf(piece);
  }
  if (written !== sizeOf(tensor)) throw new Error(`${tensor.name} loaded ${written} bytes, not ${sizeOf(tensor)}`);
}

/** A level at a time, because a recursive `mkdir` can loop for ever on ENOENT. */
async function makeFolder(folder: string): Promise<void> {
  if (existsSync(folder) || dirname(folder) === folder) return;
  await makeFolder(dirname(folder));
  await mkdir(folder).catch((error) => existsSync(folder) || Promise.reject(error));
}

/** Streams to a neighbouring file and renames it, so that a failure leaves whatever was there before. */
export async function writePieces(path: string, pieces: AsyncIterable<Uint8Array>): Promise<void> {
  const partial = `${path}.${process.pid}.partial`;
  try {
    await makeFolder(dirname(path));
    await writeFile(partial, pieces);
    await rename(partial, path);
  } catch (error) {
    await rm(partial, { force: true }).catch(() => undefined);
    const fromFileSystem = error instanceof Error && 'syscall' in error;
    throw fromFileSystem ? new UsageError(`cannot write ${path}: ${fileProblem(error)}`) : error;
  }
}
