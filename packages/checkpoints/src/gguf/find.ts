/** Tells a model's GGUF file from the files that are published beside it. */

import { join } from 'node:path';
import { UsageError } from '@opdiff/harness/errors';
import type { Checkpoint } from '../checkpoint.ts';
import { OLLAMA_BLOB, onlyOne } from '../downloads.ts';
import { InputFile } from '../input-file.ts';
import { openGguf, partsOf } from './read.ts';
import { MAGIC } from './types.ts';

/** Download caches keep files under their hash, with no extension. */
export function startsAsGguf(path: string): Promise<boolean> {
  return InputFile.open(path, async (file) => {
    const magic = file.peek(0, MAGIC.length).toString();
    await file.close();
    return magic === MAGIC;
  });
}

/** What a file holds in place of a language model. */
function companionKind({ config }: Checkpoint): string | undefined {
  if (config['general.type'] === 'imatrix') return 'an importance matrix';
  const isProjector = config['general.architecture'] === 'clip' || config['general.type'] === 'mmproj';
  return isProjector ? 'a vision or audio projector (mmproj)' : undefined;
}

export async function openGgufModel(path: string): Promise<Checkpoint> {
  const checkpoint = await openGguf(path);
  const kind = companionKind(checkpoint);
  if (kind === undefined) return checkpoint;
  await checkpoint.close();
  throw new UsageError(`${path} holds ${kind}. Name the language model's file`);
}

/** A damaged GGUF file may be the model that was meant, so it stays among the choices. */
async function mayBeModel(folder: string, name: string): Promise<boolean> {
  const path = join(folder, name);
  if (/^mmproj/i.test(name)) return false;
  if (OLLAMA_BLOB.test(name) && !(await startsAsGguf(path).catch(() => false))) return false;
  const checkpoint = await openGguf(path).catch(() => undefined);
  await checkpoint?.close();
  return checkpoint === undefined || companionKind(checkpoint) === undefined;
}

/** The folder's one language model in GGUF, if it has any. The parts of a split model count once. */
export async function ggufIn(folder: string, names: readonly string[]): Promise<string | undefined> {
  const files = names.filter((name) => name.endsWith('.gguf') || OLLAMA_BLOB.test(name));
  const models: string[] = [];
  for (const name of new Set(files.map((file) => partsOf(file)[0]))) {
    if (await mayBeModel(folder, name)) models.push(name);
  }
  const model = onlyOne(folder, 'files of weights', models);
  return model && join(folder, model);
}
